package stack

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/holdfast-mcp/holdfast/internal/rpc"
	"github.com/holdfast-mcp/holdfast/test/internal/wait"
)

// A Group is the processes of auth or of one shard. A single node is a group of one.
type Group struct {
	// Name is also the name of the first member.
	Name    string
	Members []*Process
}

// Address returns the group's address as --shards takes it.
func (g *Group) Address() string { return rpc.GroupAddress(strings.Split(g.addresses(), ",")) }

func (g *Group) addresses() string {
	return list(g.Members, func(p *Process) string { return p.GRPCListen })
}

// RaftPeers returns the value of the members' --raft-peers.
func (g *Group) RaftPeers() string {
	return list(g.Members, func(p *Process) string { return p.Name + "=" + p.GRPCListen })
}

// Leader waits until a member says that it leads.
func (g *Group) Leader(t testing.TB) *Process {
	t.Helper()
	var leader int
	wait.Eventually(t, g.Name+" has a leader", func() bool {
		leader = slices.IndexFunc(g.Members, (*Process).Leads)
		return leader >= 0
	})
	return g.Members[leader]
}

// Followers waits for a leader, and returns the other members.
func (g *Group) Followers(t testing.TB) []*Process {
	t.Helper()
	leader := g.Leader(t)
	return slices.DeleteFunc(slices.Clone(g.Members), func(p *Process) bool { return p == leader })
}

// GroupOf returns the group of an auth or session process of a cluster.
func (s *Stack) GroupOf(p *Process) *Group { return p.group }

// Leads reports whether the process says so within a second, which a paused one does not.
func (p *Process) Leads() bool {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	return p.serves(ctx, rpc.LeaderService)
}

// Wipe loses the disk of a process that is not running.
func (p *Process) Wipe(t testing.TB) {
	t.Helper()
	if p.Running() {
		t.Fatalf("%s is still running", p.Name)
	}
	if err := os.RemoveAll(p.Data); err != nil {
		t.Fatal(err)
	}
}

func (s *Stack) addGroup(t testing.TB, role Role, index, size int) *Group {
	t.Helper()
	g := &Group{Name: fmt.Sprint(role, index)}
	for i := range max(size, 1) {
		name := g.Name
		if i > 0 {
			name = fmt.Sprintf("%s-%d", g.Name, i)
		}
		p := s.add(t, name, string(role), s.options.Flags[role]...)
		p.Args, p.group = append(p.Args, "--data", p.Data), g
		g.Members = append(g.Members, p)
	}
	if size > 1 {
		for _, p := range g.Members {
			p.Args = append(p.Args, "--raft-id="+p.Name, "--raft-peers="+g.RaftPeers())
		}
	}
	return g
}

func (g *Group) addArgs(args ...string) {
	for _, p := range g.Members {
		p.Args = append(p.Args, args...)
	}
}

package stack

import (
	"fmt"
	"slices"
	"testing"
)

// StartShard starts a further shard and appends it to Shards. No other process
// lists it, and it owns nothing until AddShard.
func (s *Stack) StartShard(t testing.TB) *Process {
	t.Helper()
	p := s.add(t, fmt.Sprint(Session, len(s.Shards)), string(Session), s.options.Flags[Session]...)
	p.Args = append(p.Args, "--auth="+s.Auth.GRPCListen, "--data", p.Data, "--name", p.Name)
	s.Shards = append(slices.Clip(s.Shards), p)
	p.Start(t)
	return p
}

// A ShardChange is what shards add and shards remove print.
type ShardChange struct {
	Done                      bool
	MovedSlots, MovedSessions int
	WaitingFor                string
}

// AddShard runs shards add to its end.
func (s *Stack) AddShard(t testing.TB, shard *Process) ShardChange {
	t.Helper()
	return AdminJSON[ShardChange](t, s, "shards", "add", shard.Name+"="+shard.GRPCListen)
}

// RemoveShard runs shards remove to its end. The process is left as it is.
func (s *Stack) RemoveShard(t testing.TB, shard *Process, flags ...string) ShardChange {
	t.Helper()
	return AdminJSON[ShardChange](t, s, append([]string{"shards", "remove", shard.Name}, flags...)...)
}

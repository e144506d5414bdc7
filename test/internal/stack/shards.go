package stack

import (
	"slices"
	"testing"
)

// StartShard starts a further shard and appends it to Shards. No other process
// lists it, and it owns nothing until AddShard.
func (s *Stack) StartShard(t testing.TB) *Process {
	t.Helper()
	g := s.addShard(t)
	start(t, g.Members)
	return g.Members[0]
}

func (s *Stack) addShard(t testing.TB) *Group {
	t.Helper()
	g := s.addGroup(t, Session, len(s.Shards), s.options.ShardMembers)
	g.addArgs("--auth="+s.AuthGroup.addresses(), "--name", g.Name)
	s.ShardGroups = append(slices.Clip(s.ShardGroups), g)
	s.Shards = append(slices.Clip(s.Shards), g.Members[0])
	return g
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
	return AdminJSON[ShardChange](t, s, "shards", "add", shard.Name+"="+shard.group.Address())
}

// RemoveShard runs shards remove to its end. The process is left as it is.
func (s *Stack) RemoveShard(t testing.TB, shard *Process, flags ...string) ShardChange {
	t.Helper()
	return AdminJSON[ShardChange](t, s, append([]string{"shards", "remove", shard.Name}, flags...)...)
}

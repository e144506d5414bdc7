package stack

import (
	"slices"
	"testing"

	"github.com/holdfast-mcp/holdfast/internal/rpc"
	"github.com/holdfast-mcp/holdfast/test/internal/wire"
)

// Client returns a client whose requests go to each edge in turn.
func (s *Stack) Client(t testing.TB, token Token) *wire.Client {
	hosts := make([]string, len(s.Edges))
	for i, edge := range s.Edges {
		hosts[i] = edge.Listen
	}
	return wire.NewClient(t, token.Token, hosts...)
}

// User returns a client with a new token for subject.
func (s *Stack) User(t testing.TB, subject string) *wire.Client {
	t.Helper()
	return s.Client(t, s.NewToken(t, subject))
}

// SessionOnEachShard opens sessions until every shard has one, and returns them
// in the order of Shards.
func (s *Stack) SessionOnEachShard(t testing.TB, client *wire.Client) []*wire.Session {
	t.Helper()
	sessions := make([]*wire.Session, len(s.Shards))
	for i, tries := 0, 0; i < len(sessions); tries++ {
		if tries == 100 {
			t.Fatalf("no session of %d fell on %s", tries, s.Shards[i].Name)
		}
		session := client.Open()
		address := s.Locate(t, session.ID).Shard.Address
		for j, shard := range s.Shards {
			if slices.Contains(rpc.Members(address), shard.GRPCListen) {
				sessions[j] = session
			}
		}
		for i < len(sessions) && sessions[i] != nil {
			i++
		}
	}
	return sessions
}

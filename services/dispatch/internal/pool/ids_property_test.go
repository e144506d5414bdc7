package pool

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/holdfast-mcp/holdfast/internal/jsonrpc"
	"github.com/holdfast-mcp/holdfast/services/dispatch/internal/client"
)

// clientIDs collide across clients, with a connection's own ids, and as floats.
var clientIDs = []string{`0`, `1`, `2`, `"1"`, `""`, `9007199254740992`, `9007199254740993`}

// A mapped is one call as its client and the server each know it.
type mapped struct {
	owner     member
	call      *client.Call
	id, token string
	forwarded jsonrpc.Message
	over      bool
}

func TestIdsAndTokensMapBackInAnyOrder(t *testing.T) {
	for seed := range uint64(10) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			withRig(t, 1, Config{Scope: Shared}, func(r *rig) { interleaveCalls(r, rand.New(rand.NewPCG(seed, 0))) })
		})
	}
}

// interleaveCalls has the server speak of calls at random, ended ones too. After
// each step only the call's own client may have heard of it, in its own terms.
func interleaveCalls(r *rig, random *rand.Rand) {
	members := []member{r.join("ann", "a1", `{}`), r.join("ann", "a2", `{}`), r.join("bob", "b1", `{}`)}
	var server *child
	var calls []*mapped
	for step := range 100 {
		owner, id := members[random.IntN(len(members))], clientIDs[random.IntN(len(clientIDs))]
		inUse := slices.ContainsFunc(calls, func(m *mapped) bool { return m.owner == owner && m.id == id && !m.over })
		if step == 0 || !inUse && random.IntN(3) == 0 {
			m := &mapped{owner: owner, id: id, token: clientIDs[random.IntN(len(clientIDs))]}
			m.call = owner.request(`"id":` + id + `,"method":"tools/call","params":{"_meta":{"progressToken":` + m.token + `}}`)
			if server == nil {
				server = <-r.started
			}
			m.forwarded = server.expect("tools/call")
			calls = append(calls, m)
			continue
		}
		chosen := calls[random.IntN(len(calls))]
		want := chosen.act(server, random.IntN(3), step)
		r.equal(received(chosen.call), want)
		for _, m := range calls {
			r.equal(received(m.call), "")
		}
	}
	for _, m := range calls {
		if !m.over {
			want := m.act(server, 1, 0)
			r.equal(received(m.call), want)
		}
	}
}

// act reports progress, answers or cancels, and returns what the client should get.
func (m *mapped) act(server *child, action, mark int) (want string) {
	const report, result = `"method":"notifications/progress","params":{"progressToken":%s,"progress":%d}`, `"id":%s,"result":{"n":%d}`
	wasOver := m.over
	switch {
	case action == 0:
		server.say(report, tokenOf(m.forwarded), mark)
		want = fmt.Sprintf(report, m.token, mark)
	case action == 1 || wasOver:
		server.say(result, m.forwarded.ID(), mark)
		m.over, want = true, fmt.Sprintf(result, m.id, mark)
	default:
		m.owner.Cancel(jsonrpc.Value(m.id), "bored")
		server.rig.contains(string(server.expect("notifications/cancelled").RawParams()), `"requestId":`+string(m.forwarded.ID())+`,`)
		m.over = true
		return ""
	}
	if wasOver {
		return ""
	}
	return `{"jsonrpc":"2.0",` + want + `}`
}

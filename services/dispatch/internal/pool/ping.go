package pool

import (
	"time"

	"github.com/holdfast-mcp/holdfast/internal/jsonrpc"
	"github.com/holdfast-mcp/holdfast/services/dispatch/internal/peer"
)

// pingGrace is how long a client has to answer a server's ping.
const pingGrace = 2 * time.Second

// ping shows a server's ping to the client whose call is running. Holdfast
// answers if there is none or it is slow, since a server that hears nothing
// would give up on a client that is merely reconnecting.
func (c *connection) ping(in peer.Unsolicited) {
	pong := jsonrpc.NewResult(in.Message.ID(), jsonrpc.Value("{}"))
	q, refusal := c.pose(in)
	if refusal != nil {
		c.peer.Post(pong)
		return
	}
	answerForClient := func() {
		p := c.link.pool
		p.mu.Lock()
		defer p.mu.Unlock()
		if p.questions[q.id] == q {
			q.forgetLocked()
			c.peer.Post(pong)
		}
	}
	if q.during == nil || !q.during.Streams {
		answerForClient()
		return
	}
	time.AfterFunc(pingGrace, answerForClient)
	c.link.send(q.client, q.during, in.Message.WithID(jsonrpc.Quote(q.id)), c.link.pressure())
}

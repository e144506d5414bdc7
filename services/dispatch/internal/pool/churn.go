package pool

import (
	"time"

	"github.com/holdfast-mcp/holdfast/internal/ident"
	"github.com/holdfast-mcp/holdfast/internal/jsonrpc"
	"github.com/holdfast-mcp/holdfast/internal/protocol"
	"github.com/holdfast-mcp/holdfast/internal/redact"
	"github.com/holdfast-mcp/holdfast/internal/telemetry"
	"github.com/holdfast-mcp/holdfast/services/dispatch/internal/client"
)

const (
	// maxFreshChildren is how many tool calls in a row may each need a new child.
	maxFreshChildren = 10
	maxClientName    = 200
)

// A caller is one user's client, whichever session it is in.
type caller struct{ user, name string }

// noteChurn warns of a client whose every tool call starts a child. It is for a
// call that has ended, and looks only at the first two that a child serves.
func (c *connection) noteChurn(call *client.Call) {
	p := c.link.pool
	if !p.config.Stdio || call.Request.Method != protocol.MethodCallTool {
		return
	}
	served := c.toolCalls.Add(1)
	if served > 2 {
		return
	}
	info, _ := jsonrpc.ParseObject(call.Client.Hello.Info) // an unreadable one has no name
	name, _ := info.Text("name")
	who := caller{ident.UserKey(call.Client.User), name}
	if served == 2 {
		p.freshChildren.End(who)
		return
	}
	if count, _ := p.freshChildren.Add(who, time.Now().Add(-call.Age())); count != maxFreshChildren {
		return
	}
	cause := `it opens a new session for each call, and each session has its own child: set the server's isolation to "user"`
	if c.successor {
		cause = "the server's child does not last until the next call: it exits, or is stopped when idle or to make room"
	}
	telemetry.ChildLoop.Report(call.Context(), p.config.Log, cause,
		"count", maxFreshChildren, "user", call.Client.User.GetSubject(), "client", redact.Excerpt(name, maxClientName))
}

package methods

import (
	"context"
	"strings"

	clusterv1 "github.com/holdfast-mcp/holdfast/gen/holdfast/cluster/v1"
	sessionv1 "github.com/holdfast-mcp/holdfast/gen/holdfast/session/v1"
	"github.com/holdfast-mcp/holdfast/internal/jsonrpc"
	"github.com/holdfast-mcp/holdfast/internal/protocol"
	"github.com/holdfast-mcp/holdfast/services/dispatch/internal/home"
	"github.com/holdfast-mcp/holdfast/services/dispatch/internal/upstream"
)

// Notify handles a client's notification. Its error is a fault.
func (t *Table) Notify(ctx context.Context, guest home.Guest, caller *clusterv1.Caller, notification jsonrpc.Message) error {
	session := guest.Client.Session
	switch notification.Method {
	case "notifications/initialized":
		// Each connection has had its own, in its handshake.
		if session != "" {
			return t.Home.Update(ctx, session, &sessionv1.UpdateSessionRequest{Change: &sessionv1.UpdateSessionRequest_Initialized{Initialized: true}})
		}
	case protocol.MethodCancelled:
		params, _ := notification.Params() // unreadable ones name no request
		reason, _ := params.Text("reason")
		guest.Client.Cancel(params.Get("requestId"), reason)
	default:
		// Leaving out its id must not take a request past its handler.
		if _, isRequest := requests[notification.Method]; !isRequest && !strings.HasPrefix(notification.Method, "tasks/") {
			guest.Link.Notify(ctx, upstream.Outgoing{Message: notification, Caller: caller, Session: session})
		}
	}
	return nil
}

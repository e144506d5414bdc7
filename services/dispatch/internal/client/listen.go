package client

import (
	"github.com/holdfast-mcp/holdfast/internal/jsonrpc"
	"github.com/holdfast-mcp/holdfast/services/dispatch/internal/feed"
)

// A listener is a call that stands in for the standalone stream of a session.
type listener struct {
	call *Call
	show func(jsonrpc.Message) (jsonrpc.Message, bool)
}

// Listen sends first, and then those of the client's notifications that show
// passes, on the call's stream. The call must have been begun without streams.
func (c *Call) Listen(first jsonrpc.Message, show func(jsonrpc.Message) (jsonrpc.Message, bool)) {
	// News that follows what the client does on reading first must find the listener.
	c.Client.mu.Lock()
	defer c.Client.mu.Unlock()
	_ = c.push(first, feed.Refuse) // the queue is empty
	c.Client.listener = &listener{c, show}
}

func (c *Client) pushToListener(message jsonrpc.Message) error {
	c.mu.Lock()
	l := c.listener
	c.mu.Unlock()
	if l == nil || message.Kind != jsonrpc.Notification {
		return errNoStream
	}
	if message, wanted := l.show(message); wanted {
		return l.call.push(message, feed.Refuse)
	}
	return nil
}

package pool

import (
	"strings"

	"github.com/holdfast-mcp/holdfast/internal/jsonrpc"
	"github.com/holdfast-mcp/holdfast/internal/protocol"
	"github.com/holdfast-mcp/holdfast/services/dispatch/internal/client"
	"github.com/holdfast-mcp/holdfast/services/dispatch/internal/handshake"
)

// forward is peer.Forward that keeps track of whose tasks the server has.
func (c *connection) forward(call *client.Call) (jsonrpc.Message, error) {
	params, _ := call.Outgoing().Params() // the peer refuses unreadable ones
	if c.link.key.scope == Shared {
		if err := c.checkRelatedTask(call.Client, params); err != nil {
			return jsonrpc.Message{}, err
		}
	}
	if strings.HasPrefix(call.Request.Method, "tasks/") && call.Request.Method != "tasks/list" {
		response, err := c.forwardAboutTask(call, params)
		return c.link.show(call.Client, response), err
	}
	response, err := c.relay(call)
	if err == nil && params.Get("task") != nil {
		c.noteTask(call.Client, call.Needs, response.Result())
		response = c.link.show(call.Client, response)
	}
	return response, err
}

// relay has the server answer a call, in the terms of the connection's era.
func (c *connection) relay(call *client.Call) (jsonrpc.Message, error) {
	request, hello := call.Outgoing(), call.Client.Hello
	if c.era == Legacy && !hello.Modern() {
		return c.peer.Forward(call, request)
	}
	params, meta, err := splitMeta(request)
	if err != nil {
		return jsonrpc.Message{}, jsonrpc.Errorf(jsonrpc.CodeInvalidParams, "%v", err)
	}
	if state, _ := params.Text("requestState"); state != "" && c.era == Legacy {
		// The server issued none, and would take the retry for a new call.
		return jsonrpc.Message{}, errStrayState
	}
	switch config := &c.link.pool.config; {
	case c.era == Legacy || !hello.Modern():
		meta = meta.Without(protocol.MetaVersion, protocol.MetaCapabilities, protocol.MetaClientInfo, protocol.MetaLogLevel)
	case config.Stdio && !config.ForwardRoots && hello.Has(handshake.Roots):
		meta = meta.With(protocol.MetaCapabilities, hello.Without(handshake.Roots).Capabilities)
	default:
		return c.peer.Forward(call, request)
	}
	params = params.Without("_meta")
	if encoded := meta.Encode(); string(encoded) != "{}" {
		params = params.With("_meta", encoded)
	}
	return c.peer.Forward(call, request.WithSplitParams(params))
}

func splitMeta(request jsonrpc.Message) (params, meta jsonrpc.Object, err error) {
	if params, err = request.Params(); err == nil {
		meta, err = params.Object("_meta")
	}
	return params, meta, err
}

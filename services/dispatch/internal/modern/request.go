// Package modern is what a client of MCP 2026-07-28 sees that an older one does
// not: requests that say who is calling, typed results, and questions that end a
// request while its call goes on.
package modern

import (
	"bytes"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/holdfast-mcp/holdfast/internal/jsonrpc"
	"github.com/holdfast-mcp/holdfast/internal/protocol"
	"github.com/holdfast-mcp/holdfast/services/dispatch/internal/client"
	"github.com/holdfast-mcp/holdfast/services/dispatch/internal/handshake"
	"github.com/holdfast-mcp/holdfast/services/dispatch/internal/tasks"
)

var lenient = jsontext.AllowInvalidUTF8(true)

// A Request is one request of a modern client.
type Request struct {
	// Message and Hello say nothing of tasks, which are Holdfast's to make.
	Message jsonrpc.Message
	Hello   handshake.Hello
	// TakesTasks says that the client has declared the extension.
	TakesTasks bool
	// Level is NoLevel if the client wants no log messages.
	Level client.Level
	// State is the requestState of a retry.
	State string

	params        jsonrpc.Object
	progressToken jsonrpc.Value
}

// ParseRequest reads a request. Its error is fit to send back.
func ParseRequest(message jsonrpc.Message) (*Request, error) {
	params, err := message.Params()
	if err != nil {
		return nil, invalid(err)
	}
	meta, err := params.Object("_meta")
	if err != nil {
		return nil, invalid(err)
	}
	r := &Request{Message: message, params: params, progressToken: meta.Get("progressToken")}
	if r.Hello, err = handshake.FromMeta(meta); err != nil {
		return nil, err
	}
	level, _ := meta.Text(protocol.MetaLogLevel)
	if r.Level = client.ParseLevel(level); r.Level == client.NoLevel && level != "" {
		return nil, jsonrpc.Errorf(jsonrpc.CodeInvalidParams, "%.40q is not a log level", level)
	}
	r.State, _ = params.Text("requestState")
	if r.TakesTasks = r.Hello.Has("extensions", tasks.Extension); r.TakesTasks {
		capabilities := object(r.Hello.Capabilities)
		extensions := object(capabilities.Get("extensions")).Without(tasks.Extension)
		r.Hello.Capabilities = capabilities.With("extensions", extensions.Encode()).Encode()
		r.params = params.With("_meta", meta.With(protocol.MetaCapabilities, r.Hello.Capabilities).Encode())
	}
	if r.TakesTasks || params.Get("task") != nil {
		r.Message = message.WithParams(r.params.Without("task").Encode())
	}
	return r, nil
}

// IsRetry reports whether the request follows an input_required result.
func (r *Request) IsRetry() bool { return r.State != "" || r.params.Get("inputResponses") != nil }

// ListensForTasks reports whether the request asks for news of tasks.
func (r *Request) ListensForTasks() bool {
	return r.Message.Method == protocol.MethodListen && object(r.params.Get("notifications")).Get("taskIds").Kind() == '['
}

// Show returns a call's notification as it goes on this request's stream, if it does.
func (r *Request) Show(notification jsonrpc.Message) (jsonrpc.Message, bool) {
	if r.Message.Method == protocol.MethodListen {
		return notification, true // its Filter has chosen
	}
	params := object(notification.RawParams())
	switch notification.Method {
	case protocol.MethodProgress:
		// The call may have begun under an earlier request's token.
		if r.progressToken != nil && !bytes.Equal(params.Get("progressToken"), r.progressToken) {
			notification = notification.WithParams(params.With("progressToken", r.progressToken).Encode())
		}
		return notification, r.progressToken != nil
	case protocol.MethodLog:
		level, _ := params.Text("level")
		return notification, r.Level != client.NoLevel && client.ParseLevel(level) >= r.Level
	case methodUpdated, protocol.MethodCancelled, "notifications/tasks/status", "notifications/elicitation/complete":
		return notification, false
	default:
		return notification, !isListChanged(notification.Method)
	}
}

func invalid(err error) error { return jsonrpc.Errorf(jsonrpc.CodeInvalidParams, "%v", err) }

// object splits a value. What is no object has no members.
func object(value jsonrpc.Value) jsonrpc.Object {
	members, _ := jsonrpc.ParseObject(value)
	return members
}

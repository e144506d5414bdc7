// Package methods is the table of MCP methods: which ones Holdfast answers, which
// it remembers, and which it only forwards.
package methods

import (
	"errors"
	"fmt"
	"strings"
	"sync/atomic"

	"github.com/holdfast-mcp/holdfast/internal/audit"
	"github.com/holdfast-mcp/holdfast/internal/jsonrpc"
	"github.com/holdfast-mcp/holdfast/internal/protocol"
	"github.com/holdfast-mcp/holdfast/services/dispatch/internal/client"
	"github.com/holdfast-mcp/holdfast/services/dispatch/internal/handshake"
	"github.com/holdfast-mcp/holdfast/services/dispatch/internal/home"
	"github.com/holdfast-mcp/holdfast/services/dispatch/internal/merge"
	"github.com/holdfast-mcp/holdfast/services/dispatch/internal/roster"
	"github.com/holdfast-mcp/holdfast/services/dispatch/internal/tasks"
)

// A handler returns a response under any id. The call puts the client's back.
type handler func(*Table, *client.Call, roster.Endpoint) (jsonrpc.Message, error)

// requests has the handlers. A method that is not here is forwarded.
var requests = map[string]handler{
	protocol.MethodInitialize: (*Table).initialize,
	protocol.MethodPing:       (*Table).ping,
	// A client that tries a later era first falls back to initialize on this.
	protocol.MethodDiscover: (*Table).notFound,

	"tools/list":            (*Table).list,
	protocol.MethodCallTool: (*Table).forward,

	"resources/list":            (*Table).list,
	"resources/templates/list":  (*Table).list,
	protocol.MethodReadResource: (*Table).forward,
	protocol.MethodSubscribe:    (*Table).subscribe,
	protocol.MethodUnsubscribe:  (*Table).unsubscribe,

	"prompts/list":           (*Table).list,
	protocol.MethodGetPrompt: (*Table).forward,

	"completion/complete":   (*Table).forward,
	protocol.MethodSetLevel: (*Table).setLevel,
	"tasks/list":            (*Table).listTasks,
}

var emptyResult = jsonrpc.NewResult(nil, jsonrpc.Value("{}"))

// A Table handles the messages of clients.
type Table struct {
	Home *home.Home
	// Roster has the servers of the moment.
	Roster *atomic.Pointer[roster.Roster]
	// Info is Holdfast's own, which it gives where it merges servers.
	Info  jsonrpc.Value
	Tasks *tasks.Manager
	// Draining is closed when the dispatcher begins to shut down.
	Draining <-chan struct{}
	// Audit gets a record of each call, with its arguments if AuditArguments is set.
	Audit          *audit.Trail
	AuditArguments bool
}

// Handle runs a call to its end.
func (t *Table) Handle(call *client.Call) {
	at, err := t.Roster.Load().Endpoint(call.Client.Endpoint)
	if err != nil && call.Request.Method != protocol.MethodPing {
		t.finish(call, jsonrpc.Message{}, jsonrpc.Errorf(jsonrpc.CodeRefused, "%v", err))
		return
	}
	handle := handlerOf(call)
	if call.Client.Hello.Modern() {
		handle = inModernForm(handle)
	}
	response, err := handle(t, call, at)
	t.finish(call, response, err)
}

func handlerOf(call *client.Call) handler {
	method := call.Request.Method
	if handle, differs := modernRequests[method]; differs && call.Client.Hello.Modern() {
		return handle
	}
	handle, known := requests[method]
	switch {
	case call.Client.Stranger() && method != protocol.MethodInitialize && method != protocol.MethodPing:
		return (*Table).tooEarly
	case known:
		return handle
	case strings.HasPrefix(method, "notifications/"):
		// A server might act on it, and cancel a call that is someone else's.
		return (*Table).notFound
	case resemblesRequest(method):
		return (*Table).notFound
	default:
		return (*Table).forward
	}
}

// resemblesRequest reports whether a lax server might take a method for one that
// Holdfast handles, and so run it unchecked.
func resemblesRequest(method string) bool {
	plain := roster.Plain(method)
	for known := range requests {
		if strings.EqualFold(known, plain) {
			return true
		}
	}
	return plain != method && strings.HasPrefix(plain, "tasks/")
}

func (t *Table) forward(call *client.Call, at roster.Endpoint) (jsonrpc.Message, error) {
	if err := t.checkRecordable(call); err != nil {
		return jsonrpc.Message{}, err
	}
	server, link, err := route(call, at)
	if err != nil {
		return jsonrpc.Message{}, err
	}
	response, err := link.Forward(call)
	if at.Sole != nil {
		return response, err
	}
	if refusal, ok := errors.AsType[*jsonrpc.Error](err); ok && refusal.Code == jsonrpc.CodeRefused && takesToolError(call) {
		return toolError(refusal.Message), nil
	}
	merge.View{Client: call.Client}.NoteOrigins(server, response.Result())
	return response, err
}

// takesToolError reports whether a call still waits for a tool's result.
func takesToolError(call *client.Call) bool {
	params, _ := call.Request.Params() // read once already
	return call.Request.Method == protocol.MethodCallTool && params.Get("task") == nil && call.Context().Err() == nil
}

// toolError is shown to the model, which can then do without the server.
func toolError(text string) jsonrpc.Message {
	return jsonrpc.NewResult(nil, fmt.Appendf(nil, `{"content":[{"type":"text","text":%s}],"isError":true}`, jsonrpc.Quote(text)))
}

func (*Table) ping(*client.Call, roster.Endpoint) (jsonrpc.Message, error) { return emptyResult, nil }

func (*Table) notFound(call *client.Call, _ roster.Endpoint) (jsonrpc.Message, error) {
	return jsonrpc.Message{}, methodNotFound(call.Request.Method)
}

func (*Table) tooEarly(call *client.Call, _ roster.Endpoint) (jsonrpc.Message, error) {
	return jsonrpc.Message{}, jsonrpc.Errorf(jsonrpc.CodeInvalidRequest, "initialize must come before %.100q", call.Request.Method)
}

func (t *Table) initialize(call *client.Call, at roster.Endpoint) (jsonrpc.Message, error) {
	if call.Client.Session != "" && !call.Client.Stranger() {
		return jsonrpc.Message{}, jsonrpc.Errorf(jsonrpc.CodeInvalidRequest, "the session is already initialized")
	}
	params, err := paramsOf(call)
	if err != nil {
		return jsonrpc.Message{}, err
	}
	hello, err := handshake.Parse(params)
	if err != nil {
		return jsonrpc.Message{}, err
	}
	greeting, err := t.greeting(call, at, hello)
	if err != nil {
		return jsonrpc.Message{}, err
	}
	if call.Client.Session == "" {
		call.Handshake = hello.Record()
	} else if err := t.Home.Greet(call.Context(), call.Client, hello); err != nil {
		return jsonrpc.Message{}, jsonrpc.Errorf(jsonrpc.CodeRefused, "initialize was not stored: %v", err)
	}
	return jsonrpc.NewResult(nil, greeting.With("protocolVersion", jsonrpc.Quote(string(hello.Version))).Encode()), nil
}

func (t *Table) greeting(call *client.Call, at roster.Endpoint, hello handshake.Hello) (jsonrpc.Object, error) {
	if at.Sole != nil {
		return at.Sole.Catalog.Greeting(call, hello)
	}
	return merge.Greeting(call.Context(), at.OpenTo(call.Caller.GetScopes()), hello, t.Info), nil
}

// Package methods is the table of MCP methods: which ones Holdfast answers, which
// it remembers, and which it only forwards.
package methods

import (
	"strings"

	sessionv1 "github.com/holdfast-mcp/holdfast/gen/holdfast/session/v1"
	"github.com/holdfast-mcp/holdfast/internal/jsonrpc"
	"github.com/holdfast-mcp/holdfast/internal/protocol"
	"github.com/holdfast-mcp/holdfast/services/dispatch/internal/catalog"
	"github.com/holdfast-mcp/holdfast/services/dispatch/internal/client"
	"github.com/holdfast-mcp/holdfast/services/dispatch/internal/handshake"
	"github.com/holdfast-mcp/holdfast/services/dispatch/internal/home"
	"github.com/holdfast-mcp/holdfast/services/dispatch/internal/pool"
)

// A handler returns a response under any id. The call puts the client's back.
type handler func(*Table, *client.Call, *pool.Link) (jsonrpc.Message, error)

// requests has the handlers. A method that is not here is forwarded.
var requests = map[string]handler{
	protocol.MethodInitialize: (*Table).initialize,
	"ping":                    (*Table).ping,
	// A client that tries a later era first falls back to initialize on this.
	"server/discover": (*Table).notFound,

	"tools/list": (*Table).list,
	"tools/call": (*Table).forward,

	"resources/list":           (*Table).list,
	"resources/templates/list": (*Table).list,
	"resources/read":           (*Table).forward,
	"resources/subscribe":      (*Table).subscribe,
	"resources/unsubscribe":    (*Table).unsubscribe,

	"prompts/list": (*Table).list,
	"prompts/get":  (*Table).forward,

	"completion/complete": (*Table).forward,
	"logging/setLevel":    (*Table).setLevel,
	"tasks/list":          (*Table).listTasks,
}

var emptyResult = jsonrpc.NewResult(nil, jsonrpc.Value("{}"))

// A Table handles the messages of clients.
type Table struct {
	Catalog *catalog.Catalog
	Home    *home.Home
}

// Handle runs a call to its end.
func (t *Table) Handle(call *client.Call, link *pool.Link) {
	handle, known := requests[call.Request.Method]
	switch {
	case call.Client.Stranger() && call.Request.Method != protocol.MethodInitialize && call.Request.Method != "ping":
		handle = (*Table).tooEarly
	case known:
	case strings.HasPrefix(call.Request.Method, "notifications/"):
		// A server might act on it, and cancel a call that is someone else's.
		handle = (*Table).notFound
	default:
		handle = (*Table).forward
	}
	call.Finish(handle(t, call, link))
}

func (*Table) forward(call *client.Call, link *pool.Link) (jsonrpc.Message, error) {
	return link.Forward(call)
}

func (*Table) ping(*client.Call, *pool.Link) (jsonrpc.Message, error) { return emptyResult, nil }

func (*Table) notFound(call *client.Call, _ *pool.Link) (jsonrpc.Message, error) {
	return jsonrpc.Message{}, jsonrpc.Errorf(jsonrpc.CodeMethodNotFound, "method not found: %.100q", call.Request.Method)
}

func (*Table) tooEarly(call *client.Call, _ *pool.Link) (jsonrpc.Message, error) {
	return jsonrpc.Message{}, jsonrpc.Errorf(jsonrpc.CodeInvalidRequest, "initialize must come before %.100q", call.Request.Method)
}

func (t *Table) initialize(call *client.Call, _ *pool.Link) (jsonrpc.Message, error) {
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
	greeting, err := t.Catalog.Greeting(call, hello)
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

// list uses the catalogue unless the caller's own server could answer otherwise:
// it is running, or the request has params that the catalogue does not know.
func (t *Table) list(call *client.Call, link *pool.Link) (jsonrpc.Message, error) {
	params, err := paramsOf(call)
	if err != nil {
		return jsonrpc.Message{}, err
	}
	if string(params.Without("cursor").Without("_meta").Encode()) != "{}" {
		return link.Forward(call)
	}
	var response jsonrpc.Message
	if link.Connected() {
		response, err = link.Forward(call)
	} else {
		response, err = t.Catalog.List(call, params.Get("cursor"))
	}
	if err == nil && !response.IsError() && call.Client.Session != "" {
		cursor, _ := params.Text("cursor")
		call.Client.Lists.Got(call.Request.Method, cursor == "", response.Result())
	}
	return response, err
}

func (*Table) listTasks(call *client.Call, link *pool.Link) (jsonrpc.Message, error) {
	if link.Scope() == pool.Shared {
		return jsonrpc.Message{}, jsonrpc.Errorf(jsonrpc.CodeRefused, "tasks/list would show other users' tasks on a shared server")
	}
	return link.Forward(call)
}

func (t *Table) subscribe(call *client.Call, link *pool.Link) (jsonrpc.Message, error) {
	uri, err := textParam(call, "uri")
	if err != nil {
		return jsonrpc.Message{}, err
	}
	if call.Client.Session == "" {
		return jsonrpc.Message{}, jsonrpc.Errorf(jsonrpc.CodeRefused, "a subscription needs a session to deliver its updates to")
	}
	before := call.Client.Subscribed(uri)
	response, err := link.Subscribe(call, uri)
	if err != nil || response.IsError() || before {
		return response, err
	}
	if err = t.record(call, &sessionv1.UpdateSessionRequest{Change: &sessionv1.UpdateSessionRequest_Subscribe{Subscribe: uri}}); err != nil {
		call.Client.SetSubscribed(uri, false)
		link.Reconcile(call.Context())
	}
	return response, err
}

func (t *Table) unsubscribe(call *client.Call, link *pool.Link) (jsonrpc.Message, error) {
	uri, err := textParam(call, "uri")
	if err != nil {
		return jsonrpc.Message{}, err
	}
	if err := t.record(call, &sessionv1.UpdateSessionRequest{Change: &sessionv1.UpdateSessionRequest_Unsubscribe{Unsubscribe: uri}}); err != nil {
		return jsonrpc.Message{}, err
	}
	call.Client.SetSubscribed(uri, false)
	link.Reconcile(call.Context())
	return emptyResult, nil
}

func (t *Table) setLevel(call *client.Call, link *pool.Link) (jsonrpc.Message, error) {
	name, err := textParam(call, "level")
	if err != nil {
		return jsonrpc.Message{}, err
	}
	level := client.ParseLevel(name)
	if level == client.NoLevel {
		return jsonrpc.Message{}, jsonrpc.Errorf(jsonrpc.CodeInvalidParams, "%.40q is not a log level", name)
	}
	if err := t.record(call, &sessionv1.UpdateSessionRequest{Change: &sessionv1.UpdateSessionRequest_LogLevel{LogLevel: name}}); err != nil {
		return jsonrpc.Message{}, err
	}
	call.Client.SetLevel(level)
	link.Reconcile(call.Context())
	return emptyResult, nil
}

// record makes a setting outlive this dispatcher, if the caller has a session.
func (t *Table) record(call *client.Call, change *sessionv1.UpdateSessionRequest) error {
	if call.Client.Session == "" {
		return nil
	}
	if err := t.Home.Update(call.Context(), call.Client.Session, change); err != nil {
		return jsonrpc.Errorf(jsonrpc.CodeRefused, "%s was not stored: %v", call.Request.Method, err)
	}
	return nil
}

func paramsOf(call *client.Call) (jsonrpc.Object, error) {
	params, err := call.Request.Params()
	if err != nil {
		return params, jsonrpc.Errorf(jsonrpc.CodeInvalidParams, "%v", err)
	}
	return params, nil
}

func textParam(call *client.Call, name string) (string, error) {
	params, err := paramsOf(call)
	if err != nil {
		return "", err
	}
	text, ok := params.Text(name)
	if !ok {
		return "", jsonrpc.Errorf(jsonrpc.CodeInvalidParams, "%s needs a %q string", call.Request.Method, name)
	}
	return text, nil
}

package modern

import (
	"slices"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/holdfast-mcp/holdfast/internal/jsonrpc"
	"github.com/holdfast-mcp/holdfast/internal/protocol"
	"github.com/holdfast-mcp/holdfast/services/dispatch/internal/client"
	"github.com/holdfast-mcp/holdfast/services/dispatch/internal/listed"
)

const methodUpdated = "notifications/resources/updated"

func isListChanged(method string) bool { return strings.HasSuffix(method, "/list_changed") }

// A Filter is the news that one subscriptions/listen is for.
type Filter struct {
	Tools     bool     `json:"toolsListChanged,omitzero"`
	Prompts   bool     `json:"promptsListChanged,omitzero"`
	Resources bool     `json:"resourcesListChanged,omitzero"`
	URIs      []string `json:"resourceSubscriptions,omitempty"`

	// id is the request's.
	id jsonrpc.Value
}

// ParseFilter returns what a request asks for, less what a server with the
// greeting does not have. Lists can always change, if only by a reload.
func ParseFilter(request jsonrpc.Message, greeting jsonrpc.Object) (Filter, error) {
	f := Filter{id: request.ID()}
	wanted := object(request.RawParams()).Get("notifications")
	if wanted.Kind() != '{' {
		return f, jsonrpc.Errorf(jsonrpc.CodeInvalidParams, `%s needs a "notifications" object`, request.Method)
	}
	if err := json.Unmarshal(wanted, &f); err != nil {
		return f, invalid(err)
	}
	f.Tools = f.Tools && listed.Offered(greeting, listed.Tools)
	f.Prompts = f.Prompts && listed.Offered(greeting, listed.Prompts)
	f.Resources = f.Resources && listed.Offered(greeting, listed.Resources)
	return f, nil
}

// Subscribable reports whether a server with the greeting sends resources' updates.
func Subscribable(greeting jsonrpc.Object) bool {
	return object(object(greeting.Get("capabilities")).Get("resources")).Get("subscribe").Kind() == 't'
}

// Lists returns the list methods whose changes are wanted.
func (f Filter) Lists() (methods []string) {
	if f.Tools {
		methods = append(methods, listed.Tools)
	}
	if f.Prompts {
		methods = append(methods, listed.Prompts)
	}
	if f.Resources {
		methods = append(methods, listed.Resources)
	}
	return methods
}

// Acknowledgment returns the stream's first message.
func (f Filter) Acknowledgment() jsonrpc.Message {
	agreed, _ := json.Marshal(f) // it was read from JSON
	return jsonrpc.NewNotification("notifications/subscriptions/acknowledged", f.tag(jsonrpc.Object{}.With("notifications", agreed)))
}

// Show returns a notification as it goes on the stream, if it does.
func (f Filter) Show(notification jsonrpc.Message) (jsonrpc.Message, bool) {
	params := object(notification.RawParams())
	uri, _ := params.Text("uri")
	wanted := notification.Method == methodUpdated && slices.ContainsFunc(f.URIs, func(whole string) bool { return client.Within(uri, whole) }) ||
		slices.ContainsFunc(f.Lists(), func(method string) bool { return listed.Notification(method) == notification.Method })
	return notification.WithParams(f.tag(params)), wanted
}

// End returns the response that closes the stream in good order.
func (f Filter) End() jsonrpc.Message { return jsonrpc.NewResult(f.id, f.tag(jsonrpc.Object{})) }

func (f Filter) tag(holder jsonrpc.Object) jsonrpc.Value {
	return holder.With("_meta", object(holder.Get("_meta")).With(protocol.MetaSubscriptionID, f.id).Encode()).Encode()
}

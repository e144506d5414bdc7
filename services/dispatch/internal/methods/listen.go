package methods

import (
	"context"
	"slices"
	"time"

	"github.com/holdfast-mcp/holdfast/internal/jsonrpc"
	"github.com/holdfast-mcp/holdfast/internal/scope"
	"github.com/holdfast-mcp/holdfast/services/dispatch/internal/client"
	"github.com/holdfast-mcp/holdfast/services/dispatch/internal/feed"
	"github.com/holdfast-mcp/holdfast/services/dispatch/internal/listed"
	"github.com/holdfast-mcp/holdfast/services/dispatch/internal/merge"
	"github.com/holdfast-mcp/holdfast/services/dispatch/internal/modern"
	"github.com/holdfast-mcp/holdfast/services/dispatch/internal/roster"
)

// reviveEvery is how soon a server that has died is started again for a listener
// that has subscribed at it.
const reviveEvery = 5 * time.Second

// listen serves subscriptions/listen until the client leaves or the dispatcher does.
func (t *Table) listen(call *client.Call, at roster.Endpoint) (jsonrpc.Message, error) {
	greeting, err := t.greeting(call, at, call.Client.Hello)
	if err != nil {
		return jsonrpc.Message{}, err
	}
	filter, err := modern.ParseFilter(call.Request, greeting)
	if err != nil {
		return jsonrpc.Message{}, err
	}
	if limit := call.Client.Limits.Calls; len(filter.URIs) > limit {
		return jsonrpc.Message{}, jsonrpc.Errorf(jsonrpc.CodeInvalidParams, "%d resource subscriptions are over the limit of %d", len(filter.URIs), limit)
	}
	filter.URIs = t.tuneIn(call, at, filter)
	call.Listen(filter.Acknowledgment(), filter.Show)

	revive := time.NewTicker(reviveEvery)
	defer revive.Stop()
	for {
		select {
		case <-revive.C:
			t.Listen(call.Client)
		case <-at.Outdated:
			before := at
			if at, err = t.Roster.Load().Endpoint(call.Client.Endpoint); err != nil {
				return filter.End(), nil // its server is no longer served
			}
			if held := call.Caller.GetScopes(); slices.ContainsFunc(at.Servers, func(server *roster.Server) bool {
				return !scope.Covers(held, server.Scopes) && (at.Sole != nil || len(call.Client.SubscribedURIs(server.Name)) > 0)
			}) {
				return filter.End(), nil // listening again tells the client which scope it lacks
			}
			if !slices.Equal(before.Servers, at.Servers) {
				t.tuneIn(call, at, filter)
				for _, method := range filter.Lists() {
					_ = call.Client.Send(nil, jsonrpc.NewNotification(listed.Notification(method), nil), feed.Refuse) // a full queue ends the call
				}
			}
		case <-t.Draining:
			return filter.End(), nil
		case <-call.Context().Done():
			return jsonrpc.Message{}, context.Cause(call.Context())
		}
	}
}

// tuneIn has the servers' news reach a call's client, and returns the URIs whose
// updates will.
func (t *Table) tuneIn(call *client.Call, at roster.Endpoint, filter modern.Filter) (uris []string) {
	ctx, c := call.Context(), call.Client
	held := call.Caller.GetScopes()
	view, open := viewOf(call, at), merge.View{Client: c, Servers: at.OpenTo(held)}
	for _, method := range filter.Lists() {
		open.Watch(ctx, method)
	}
	for _, uri := range filter.URIs {
		server := at.Sole
		if server == nil {
			server = view.Resource(ctx, uri)
		}
		if server == nil || !scope.Covers(held, server.Scopes) {
			continue
		}
		if greeting, _ := server.Catalog.PromptGreeting(ctx, c.Hello); modern.Subscribable(greeting) {
			c.SetSubscribed(client.Subscription{Server: server.Name, URI: uri}, true)
			uris = append(uris, uri)
		}
	}
	t.Listen(c)
	for _, server := range at.Servers {
		if len(c.SubscribedURIs(server.Name)) > 0 {
			server.Pool.Join(c).Reconcile(ctx)
		}
	}
	return uris
}

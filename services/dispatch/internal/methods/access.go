package methods

import (
	"time"

	"github.com/holdfast-mcp/holdfast/internal/fault"
	"github.com/holdfast-mcp/holdfast/internal/ident"
	"github.com/holdfast-mcp/holdfast/internal/jsonrpc"
	"github.com/holdfast-mcp/holdfast/internal/protocol"
	"github.com/holdfast-mcp/holdfast/internal/scope"
	"github.com/holdfast-mcp/holdfast/services/dispatch/internal/client"
	"github.com/holdfast-mcp/holdfast/services/dispatch/internal/feed"
	"github.com/holdfast-mcp/holdfast/services/dispatch/internal/listed"
	"github.com/holdfast-mcp/holdfast/services/dispatch/internal/modern"
	"github.com/holdfast-mcp/holdfast/services/dispatch/internal/roster"
	"github.com/holdfast-mcp/holdfast/services/dispatch/internal/tasks"
)

// Authorize decides, before any has started, on the calls that came in one
// request. It refuses all or none, and its error is a fault.
func (t *Table) Authorize(calls ...*client.Call) error {
	if len(calls) == 0 {
		return nil
	}
	caller := calls[0].Caller
	at, _ := t.Roster.Load().Endpoint(calls[0].Client.Endpoint) // one that is gone has no servers
	var needed []string
	limited := make(map[*roster.Rule]int)
	for _, call := range calls {
		scopes, rule := demands(call, at)
		call.Needs, needed = scopes, scope.Union(needed, scopes)
		if rule != nil && !rule.Rate.IsZero() {
			limited[rule]++
		}
	}
	if err := scope.Require(caller.GetScopes(), needed); err != nil {
		return err
	}
	return charge(ident.UserKey(caller.GetUser()), limited)
}

// charge counts a user's calls against their tools' limits. It looks at all before
// it spends any, so that a refusal for one tool costs the others nothing.
func charge(user string, calls map[*roster.Rule]int) error {
	for rule, count := range calls {
		if count > rule.Rate.Count {
			return fault.New(fault.Invalid, "the batch calls the tool %q %d times, which its limit of %v never allows", rule.Tool, count, rule.Rate)
		}
		if wait := rule.Allowances.Peek(user, rule.Rate, count); wait > 0 {
			return overLimit(rule, wait)
		}
	}
	for rule, count := range calls {
		if wait := rule.Allowances.Take(user, rule.Rate, count); wait > 0 {
			return overLimit(rule, wait) // another request came between
		}
	}
	return nil
}

func overLimit(rule *roster.Rule, wait time.Duration) error {
	refusal := fault.New(fault.RateLimited, "the tool %q is limited to %v for each user", rule.Tool, rule.Rate)
	refusal.RetryAfter = wait
	return refusal
}

// demands returns the scopes that a call needs, and the rule of its tool or nil.
func demands(call *client.Call, at roster.Endpoint) (scopes []string, rule *roster.Rule) {
	method, isModern := call.Request.Method, call.Client.Hello.Modern()
	if at.Sole != nil && method != protocol.MethodPing {
		scopes = at.Sole.Scopes
	}
	switch {
	case isModern && IsAboutTask(method):
		params, _ := call.Request.Params() // unreadable ones name no task
		id, _ := params.Text("taskId")
		return scope.Union(scopes, tasks.Scopes(id)), nil
	case !at.Guarded(), method == protocol.MethodPing, call.Client.Stranger():
		return scopes, nil
	case isModern && method == protocol.MethodListen && at.Sole == nil:
		return listenerScopes(call, at), nil
	}
	to, err := resolve(call, at)
	if err != nil {
		return scopes, nil // no one server gets it
	}
	if method == protocol.MethodCallTool && to.server.Serves(to.tool) {
		rule = to.server.Rule(to.tool)
	}
	return to.scopes(call), rule
}

// scopes returns all that a call needs to reach its target.
func (to target) scopes(call *client.Call) []string {
	switch {
	case call.Request.Method == protocol.MethodCallTool && to.server.Serves(to.tool):
		return to.server.ToolScopes(to.tool)
	case to.task != "":
		return scope.Union(to.server.Scopes, to.server.Pool.Join(call.Client).TaskScopes(to.task))
	default:
		return to.server.Scopes
	}
}

// listenerScopes returns the scopes of the merged servers that a listener subscribes at.
func listenerScopes(call *client.Call, at roster.Endpoint) (scopes []string) {
	filter, _ := modern.ParseFilter(call.Request, jsonrpc.Object{}) // listen refuses an unreadable one
	if len(filter.URIs) > call.Client.Limits.Calls {
		return nil // and this one
	}
	for _, uri := range filter.URIs {
		if server := viewOf(call, at).Resource(call.Context(), uri); server != nil {
			scopes = scope.Union(scopes, server.Scopes)
		}
	}
	return scopes
}

// Rescope tells a session that its lists have changed if it now comes with other scopes.
func (t *Table) Rescope(c *client.Client, held []string) {
	at, _ := t.Roster.Load().Endpoint(c.Endpoint) // one that is gone has no servers
	if !c.SwapScopes(held) || !at.Guarded() {
		return
	}
	for _, method := range []string{listed.Tools, listed.Prompts, listed.Resources} {
		if !c.Lists.Holds(method, 0) {
			_ = c.Send(nil, jsonrpc.NewNotification(listed.Notification(method), nil), feed.Refuse) // calls are checked either way
		}
	}
}

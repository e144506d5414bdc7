package methods

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/holdfast-mcp/holdfast/internal/jsonrpc"
	"github.com/holdfast-mcp/holdfast/services/dispatch/internal/client"
	"github.com/holdfast-mcp/holdfast/services/dispatch/internal/feed"
	"github.com/holdfast-mcp/holdfast/services/dispatch/internal/listed"
	"github.com/holdfast-mcp/holdfast/services/dispatch/internal/merge"
	"github.com/holdfast-mcp/holdfast/services/dispatch/internal/pool"
	"github.com/holdfast-mcp/holdfast/services/dispatch/internal/roster"
)

const (
	// reviewTimeout allows for a server that has yet to start.
	reviewTimeout = 3 * time.Minute
	// maxReviewPages stops at a server whose cursors never end. A longer list is
	// taken to have changed.
	maxReviewPages = 1000
)

// Review has a session told, in the background, of the lists that have changed
// while it was out of memory. What cannot be checked is left for the next Review.
func (t *Table) Review(ctx context.Context, c *client.Client, scopes []string) {
	doubtful := c.Lists.TakeDoubtful()
	if len(doubtful) == 0 {
		return
	}
	go func() {
		ctx, cancel := context.WithTimeout(ctx, reviewTimeout)
		defer cancel()
		for method, held := range doubtful {
			if err := t.review(ctx, c, scopes, method, held); err != nil {
				c.Lists.Doubt(method, held)
			}
		}
	}()
}

func (t *Table) review(ctx context.Context, c *client.Client, scopes []string, method string, held listed.Digest) error {
	current := listed.Empty
	var cursor jsonrpc.Value
	for range maxReviewPages {
		response, err := t.page(ctx, c, scopes, method, cursor)
		// A server that no longer has the method lists nothing.
		if refusal := response.Err(); err != nil || refusal != nil && !isMethodNotFound(refusal) {
			return cmp.Or(err, refusal)
		}
		if current, cursor = current.Add(method, response.Result()); cursor == nil {
			break
		}
	}
	if current == held || !c.Lists.Holds(method, held) {
		return nil
	}
	return c.Send(nil, jsonrpc.NewNotification(listed.Notification(method), nil), feed.Refuse)
}

func isMethodNotFound(err error) bool {
	refusal, ok := errors.AsType[*jsonrpc.Error](err)
	return ok && refusal.Code == jsonrpc.CodeMethodNotFound
}

// page returns what the client would get if it listed now, but starts no server for it.
func (t *Table) page(ctx context.Context, c *client.Client, scopes []string, method string, cursor jsonrpc.Value) (jsonrpc.Message, error) {
	at, err := t.Roster.Load().Endpoint(c.Endpoint)
	if err != nil {
		return emptyResult, nil //nolint:nilerr // a server that is gone lists nothing
	}
	view := merge.View{Client: c, Servers: at.Servers, Scopes: scopes}
	if at.Sole == nil {
		return jsonrpc.NewResult(nil, view.List(ctx, method)), nil
	}
	response, err := solePage(ctx, c, at.Sole, method, cursor)
	if err != nil {
		return response, err
	}
	return filter(view, at.Sole, method, response), nil
}

func solePage(ctx context.Context, c *client.Client, server *roster.Server, method string, cursor jsonrpc.Value) (jsonrpc.Message, error) {
	if link := server.Pool.Join(c); link.Scope() != pool.PerSession && link.Connected() {
		var params jsonrpc.Object
		if cursor != nil {
			params = params.With("cursor", cursor)
		}
		return link.Peek(ctx, method, params.Encode())
	}
	call := client.StandIn(ctx, c.Hello, method)
	defer call.Abort(nil)
	return server.Catalog.List(call, cursor)
}

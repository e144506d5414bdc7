package methods

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/holdfast-mcp/holdfast/internal/jsonrpc"
	"github.com/holdfast-mcp/holdfast/services/dispatch/internal/client"
	"github.com/holdfast-mcp/holdfast/services/dispatch/internal/feed"
	"github.com/holdfast-mcp/holdfast/services/dispatch/internal/home"
	"github.com/holdfast-mcp/holdfast/services/dispatch/internal/listed"
	"github.com/holdfast-mcp/holdfast/services/dispatch/internal/pool"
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
func (t *Table) Review(ctx context.Context, guest home.Guest) {
	doubtful := guest.Client.Lists.TakeDoubtful()
	if len(doubtful) == 0 {
		return
	}
	go func() {
		ctx, cancel := context.WithTimeout(ctx, reviewTimeout)
		defer cancel()
		for method, held := range doubtful {
			if err := t.review(ctx, guest, method, held); err != nil {
				guest.Client.Lists.Doubt(method, held)
			}
		}
	}()
}

func (t *Table) review(ctx context.Context, guest home.Guest, method string, held listed.Digest) error {
	current := listed.Empty
	var cursor jsonrpc.Value
	for range maxReviewPages {
		response, err := t.page(ctx, guest, method, cursor)
		// A server that no longer has the method lists nothing.
		if refusal := response.Err(); err != nil || refusal != nil && !isMethodNotFound(refusal) {
			return cmp.Or(err, refusal)
		}
		if current, cursor = current.Add(method, response.Result()); cursor == nil {
			break
		}
	}
	if current == held || !guest.Client.Lists.Holds(method, held) {
		return nil
	}
	return guest.Client.Send(nil, jsonrpc.NewNotification(listed.Notification(method), nil), feed.Refuse)
}

func isMethodNotFound(err error) bool {
	refusal, ok := errors.AsType[*jsonrpc.Error](err)
	return ok && refusal.Code == jsonrpc.CodeMethodNotFound
}

// page returns what the guest would get if it listed now, but starts no server for it.
func (t *Table) page(ctx context.Context, guest home.Guest, method string, cursor jsonrpc.Value) (jsonrpc.Message, error) {
	if guest.Link.Scope() != pool.PerSession && guest.Link.Connected() {
		var params jsonrpc.Object
		if cursor != nil {
			params = params.With("cursor", cursor)
		}
		return guest.Link.Peek(ctx, method, params.Encode())
	}
	standIn := &client.Client{User: guest.Client.User, Hello: guest.Client.Hello, Limits: guest.Client.Limits}
	call, err := standIn.Begin(ctx, nil, jsonrpc.NewRequest(nil, method, nil), false)
	if err != nil {
		return jsonrpc.Message{}, err
	}
	defer call.Abort(nil)
	return t.Catalog.List(call, cursor)
}

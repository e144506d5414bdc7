package streamable

import (
	"context"
	"io"
	"net/http"

	"github.com/holdfast-mcp/holdfast/edge/internal/follow"
	"github.com/holdfast-mcp/holdfast/edge/internal/reply"
	"github.com/holdfast-mcp/holdfast/internal/telemetry"
)

// hold answers a GET with a stream that begins at start, has serve feed it, and
// then closes it and follower. Most GETs sit idle for hours, so where it can, hold
// detaches the stream and returns at once, leaving serve a fresh, small stack.
func (x *exchange) hold(follower *follow.Follower, start follow.Cursor, serve func(*tether, *reply.Stream)) {
	detachable := reply.Detachable(x.w, x.r)
	stream := x.openStream(start)
	var conn io.Closer
	if detachable {
		conn = x.detach(stream)
	}
	stream.HurryAfter(x.Draining)
	t := newTether(x.r.Context())
	x.watchStream(t)
	x.watchSwitch(t)

	run := func() {
		defer follower.Close()
		defer stream.Close()
		defer t.release()
		serve(t, stream)
	}
	if conn == nil {
		run()
		return
	}
	go func() {
		run()
		x.detached.RUnlock()
		_ = conn.Close() // nothing is left to lose
	}()
}

func (x *exchange) openStream(start follow.Cursor) *reply.Stream {
	if x.overSSE {
		return reply.OpenWithEndpoint(x.w, x.Heartbeat, x.eventID(start), x.messageURL())
	}
	return reply.Open(x.w, x.Heartbeat)
}

// detach returns the stream's connection, or nil if that stays with net/http. Of
// the request it keeps only a context that ends when the client leaves.
func (x *exchange) detach(stream *reply.Stream) io.Closer {
	if !x.detached.TryRLock() {
		return nil
	}
	ctx, gone := context.WithCancel(telemetry.Continue(context.Background(), x.r.Context()))
	conn, err := stream.Detach(gone)
	if err != nil {
		gone()
		x.detached.RUnlock()
		return nil
	}
	x.w, x.r = nil, new(http.Request).WithContext(ctx)
	return conn
}

// Close waits for the streams that an [http.Server] no longer knows of, which end
// soon after Draining does. It must be called only once.
func (h *Handler) Close() { h.detached.Lock() }

package streamable

import (
	"context"

	"github.com/holdfast-mcp/holdfast/edge/internal/follow"
	"github.com/holdfast-mcp/holdfast/edge/internal/reply"
	sessionv1 "github.com/holdfast-mcp/holdfast/gen/holdfast/session/v1"
)

// prime gives a client a place to resume from before any event does.
func (x *exchange) prime(stream *reply.Stream, cursor follow.Cursor) {
	if x.takesPriming() {
		_ = stream.Send(reply.Event{ID: cursor.EventID()}) // a failure ends the request's context
	}
}

// relay copies a stream of the log to the client, live or replayed alike,
// beginning with batch if one has been read. It returns nil at the stream's end.
func (x *exchange) relay(ctx context.Context, stream *reply.Stream, follower *follow.Follower, batch *sessionv1.FollowResponse) error {
	for {
		if events := eventsOf(follower, batch); len(events) > 0 {
			if err := x.confirm(ctx); err != nil {
				return err
			}
			if err := stream.Send(events...); err != nil {
				return err
			}
		}
		if batch.GetEnded() {
			return nil
		}
		var err error
		if batch, err = follower.Next(ctx); err != nil {
			if ctx.Err() != nil {
				return context.Cause(ctx)
			}
			return err
		}
		if !stream.Resumable() && !batch.GetSuperseded() {
			x.prime(stream, follow.Cursor{Session: follower.Session, Stream: follower.Stream, Position: batch.GetAfter()})
		}
	}
}

// eventsOf leaves out the entries that only settle a cancelled request.
func eventsOf(follower *follow.Follower, batch *sessionv1.FollowResponse) []reply.Event {
	var events []reply.Event
	for _, event := range batch.GetEvents() {
		if len(event.GetMessage()) > 0 {
			cursor := follow.Cursor{Session: follower.Session, Stream: follower.Stream, Position: event.GetPosition()}
			events = append(events, reply.Event{ID: cursor.EventID(), Message: event.GetMessage()})
		}
	}
	return events
}

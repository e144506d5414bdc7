// Package feed carries messages for clients to their sessions' logs, through
// bounded queues.
package feed

import (
	"context"
	"math"
	"math/rand/v2"
	"sync/atomic"

	sessionv1 "github.com/holdfast-mcp/holdfast/gen/holdfast/session/v1"
	"github.com/holdfast-mcp/holdfast/internal/ident"
	"github.com/holdfast-mcp/holdfast/internal/jsonrpc"
	"github.com/holdfast-mcp/holdfast/internal/shard"
)

// A Feeder appends to logs in the name of one dispatcher.
type Feeder struct {
	lifetime   context.Context
	router     *shard.Router
	dispatcher string
	sequence   atomic.Uint64
}

// NewFeeder returns a Feeder that waits out a shard's outage while lifetime lasts.
func NewFeeder(lifetime context.Context, router *shard.Router, dispatcher string) *Feeder {
	return &Feeder{lifetime: lifetime, router: router, dispatcher: dispatcher}
}

// A Stream is one stream of a session's log. It takes one Append at a time,
// since the shard ignores one that another has overtaken.
type Stream struct {
	ID      uint64
	feeder  *Feeder
	session ident.Handle
}

// Open starts the stream that will answer a request, with its first events.
func (f *Feeder) Open(session ident.Handle, request jsonrpc.Value, events []*sessionv1.Event) (Stream, error) {
	stream := Stream{ID: 1 + rand.Uint64N(math.MaxUint64), feeder: f, session: session}
	return stream, stream.send(&sessionv1.AppendRequest{Requests: [][]byte{request}, Events: events})
}

// Append returns once the events are on disk.
func (s Stream) Append(events ...*sessionv1.Event) error {
	return s.send(&sessionv1.AppendRequest{Events: events})
}

func (s Stream) send(request *sessionv1.AppendRequest) error {
	f := s.feeder
	request.Session, request.Stream = string(s.session), s.ID
	request.Feeder, request.Sequence = f.dispatcher, f.sequence.Add(1)
	_, err := shard.Call(f.lifetime, f.router, s.session, func(ctx context.Context, owner *shard.Shard) (*sessionv1.AppendResponse, error) {
		return owner.Append(ctx, request)
	})
	return err
}

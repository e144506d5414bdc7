package follow

import (
	"context"
	"sync"

	sessionv1 "github.com/holdfast-mcp/holdfast/gen/holdfast/session/v1"
	"github.com/holdfast-mcp/holdfast/internal/shard"
)

// A Hub keeps at most one Follow RPC to each shard, opened when it is first
// needed. The RPCs end when the Router closes its connections.
type Hub struct {
	shards *shard.Router

	mu    sync.Mutex
	links map[*shard.Shard]*link
}

// NewHub returns a Hub.
func NewHub(shards *shard.Router) *Hub {
	return &Hub{shards: shards, links: make(map[*shard.Shard]*link)}
}

func (h *Hub) linkTo(owner *shard.Shard) *link {
	h.mu.Lock()
	defer h.mu.Unlock()
	if l := h.links[owner]; l != nil {
		return l
	}
	ctx, end := context.WithCancelCause(context.Background())
	l := &link{shard: owner, ctx: ctx, queued: make(chan struct{}, 1), seats: make(map[uint64]*seat)}
	h.links[owner] = l
	go func() {
		cause := l.run()
		h.mu.Lock()
		delete(h.links, owner)
		h.mu.Unlock()
		end(cause)
	}()
	return l
}

// A link is one Follow RPC. No follower ever blocks on it, or blocks it.
type link struct {
	shard  *shard.Shard
	ctx    context.Context // ends with the RPC
	queued chan struct{}

	mu     sync.Mutex
	seats  map[uint64]*seat
	lastID uint64
	// outbox holds at most a Read and a Leave for each seat.
	outbox []*sessionv1.FollowRequest
}

func (l *link) run() error {
	stream, err := l.shard.Follow(l.ctx)
	if err != nil {
		return err
	}
	go l.send(stream)
	for {
		batch, err := stream.Recv()
		if err != nil {
			return err
		}
		l.mu.Lock()
		s := l.seats[batch.GetFollower()]
		l.mu.Unlock()
		if s != nil {
			select {
			case s.inbox <- batch:
			default: // an answer that no Read asked for
			}
		}
	}
}

// send leaves errors to run, which learns their cause.
func (l *link) send(stream sessionv1.SessionService_FollowClient) {
	for {
		select {
		case <-l.queued:
		case <-l.ctx.Done():
			return
		}
		l.mu.Lock()
		requests := l.outbox
		l.outbox = nil
		l.mu.Unlock()
		for _, request := range requests {
			if stream.Send(request) != nil {
				return
			}
		}
	}
}

func (l *link) postLocked(request *sessionv1.FollowRequest) {
	l.outbox = append(l.outbox, request)
	select {
	case l.queued <- struct{}{}:
	default:
	}
}

// A seat is one follower's share of a link.
type seat struct {
	link  *link
	id    uint64
	inbox chan *sessionv1.FollowResponse
}

func (l *link) join() *seat {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.lastID++
	s := &seat{link: l, id: l.lastID, inbox: make(chan *sessionv1.FollowResponse, 1)}
	l.seats[s.id] = s
	return s
}

func (s *seat) ask(read *sessionv1.Read) {
	s.link.mu.Lock()
	defer s.link.mu.Unlock()
	s.link.postLocked(&sessionv1.FollowRequest{Follower: s.id, Kind: &sessionv1.FollowRequest_Read{Read: read}})
}

func (s *seat) leave() {
	s.link.mu.Lock()
	defer s.link.mu.Unlock()
	delete(s.link.seats, s.id)
	s.link.postLocked(&sessionv1.FollowRequest{Follower: s.id, Kind: &sessionv1.FollowRequest_Leave{Leave: true}})
}

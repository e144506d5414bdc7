package pool

import (
	"context"
	"slices"
	"time"

	"github.com/holdfast-mcp/holdfast/services/dispatch/internal/client"
)

const (
	// maxLanes is how many connections one user's modern calls are spread over.
	maxLanes = 8
	// cancelGrace is how long a server may go on asking for a cancelled call. It
	// does not say when it has stopped.
	cancelGrace = time.Second
)

// A legacy child does not say which call a question is for, and a server on the
// network need not. So once a server has asked one that way, each modern call gets
// a connection to itself, called a lane: the user's usual one if that is free, then
// a spare, and else the next to come free.

// takeLane returns the link that is to serve a modern call, and the way to give
// it back.
func (l *Link) takeLane(call *client.Call) (lane *Link, leave func(), err error) {
	p := l.pool
	for {
		p.mu.Lock()
		if !l.needsLaneLocked(call) {
			p.mu.Unlock()
			return l, func() {}, nil
		}
		if lane = l.claimLaneLocked(call.Client); lane != nil {
			grace := time.Until(lane.cancelledAt.Add(cancelGrace))
			p.mu.Unlock()
			if grace > 0 {
				select {
				case <-time.After(grace):
				case <-call.Context().Done():
				}
			}
			return lane, func() {
				p.mu.Lock()
				defer p.mu.Unlock()
				lane.claimed = false
				l.wakeLocked()
			}, nil
		}
		if l.freed == nil {
			l.freed = make(chan struct{})
		}
		freed := l.freed
		p.mu.Unlock()
		select {
		case <-freed:
		case <-call.Context().Done():
			return nil, nil, context.Cause(call.Context())
		}
	}
}

func (l *Link) needsLaneLocked(call *client.Call) bool {
	_, member := l.members[call.Client]
	return member && call.TakesQuestions() && l.pool.asks && l.pool.soleEra == Legacy && l.key.scope == PerUser
}

func (l *Link) claimLaneLocked(c *client.Client) *Link {
	p, lanes := l.pool, maxLanes
	if p.config.Scope == PerUser {
		lanes = 1 // the user was promised a single child
	}
	for k := l.key; k.lane < lanes; k.lane++ {
		lane := p.linkLocked(k)
		if lane.claimed || slices.ContainsFunc(lane.calls, (*client.Call).TakesQuestions) {
			continue
		}
		lane.claimed = true
		if _, member := lane.members[c]; !member {
			lane.admitLocked(c)
		}
		return lane
	}
	return nil
}

// wakeLocked has the calls that wait for a lane look again.
func (l *Link) wakeLocked() {
	if l.freed != nil {
		close(l.freed)
		l.freed = nil
	}
}

package pool

import (
	"context"

	"github.com/holdfast-mcp/holdfast/services/dispatch/internal/client"
)

// maxLanes is how many children one user's modern calls are spread over.
const maxLanes = 8

// A legacy child does not say which call a question is for. So once a server
// has asked one, each modern call gets a child to itself, called a lane: the
// user's usual one if that is free, then a spare, and else the next to come free.

// takeLane returns the link that is to serve a modern call, and the way to give
// it back.
func (l *Link) takeLane(call *client.Call) (lane *Link, leave func(), err error) {
	p := l.pool
	for {
		p.mu.Lock()
		if !l.needsLanesLocked(call.Client) {
			p.mu.Unlock()
			return l, func() {}, nil
		}
		if lane = l.claimLaneLocked(call.Client); lane != nil {
			p.mu.Unlock()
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

func (l *Link) needsLanesLocked(c *client.Client) bool {
	_, member := l.members[c]
	return member && l.pool.asks && l.pool.soleEra == Legacy && l.key.scope == PerUser
}

func (l *Link) claimLaneLocked(c *client.Client) *Link {
	p, lanes := l.pool, maxLanes
	if p.config.Scope == PerUser {
		lanes = 1 // the user was promised a single child
	}
	for k := l.key; k.lane < lanes; k.lane++ {
		lane := p.linkLocked(k)
		if lane.claimed || len(lane.calls) > 0 {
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

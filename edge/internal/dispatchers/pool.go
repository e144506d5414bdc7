// Package dispatchers knows which dispatchers are alive, and which of them a
// message belongs on.
package dispatchers

import (
	"context"
	"log/slog"
	"math/rand/v2"
	"slices"
	"sync"

	clusterv1 "github.com/holdfast-mcp/holdfast/gen/holdfast/cluster/v1"
	sessionv1 "github.com/holdfast-mcp/holdfast/gen/holdfast/session/v1"
	"github.com/holdfast-mcp/holdfast/internal/fault"
	"github.com/holdfast-mcp/holdfast/internal/ident"
	"github.com/holdfast-mcp/holdfast/internal/rpc"
	"github.com/holdfast-mcp/holdfast/internal/shard"
)

// A Pool watches one dispatcher at each of its addresses while Run runs.
type Pool struct {
	addresses []string
	dialer    rpc.Dialer
	holderID  string
	log       *slog.Logger

	mu      sync.RWMutex
	members map[string]*member // by address
}

// NewPool returns a Pool that names itself holderID in its leases.
func NewPool(dialer rpc.Dialer, addresses []string, holderID string, log *slog.Logger) *Pool {
	return &Pool{
		addresses: slices.Compact(slices.Sorted(slices.Values(addresses))),
		dialer:    dialer,
		holderID:  holderID,
		log:       log,
		members:   make(map[string]*member),
	}
}

// Run keeps the leases until ctx ends.
func (p *Pool) Run(ctx context.Context) {
	var running sync.WaitGroup
	for _, address := range p.addresses {
		running.Go(func() { p.keep(ctx, address) })
	}
	running.Wait()
}

// keep has address in the pool until ctx ends.
func (p *Pool) keep(ctx context.Context, address string) {
	conn, err := p.dialer.Dial(address)
	if err != nil {
		p.log.Error("bad dispatcher address: check --dispatch", "error", err)
		return
	}
	defer conn.Close()
	m := newMember(conn, address, p.holderID, p.log)
	p.mu.Lock()
	p.members[address] = m
	p.mu.Unlock()

	m.run(ctx)

	p.mu.Lock()
	delete(p.members, address)
	p.mu.Unlock()
}

// Ready says why no dispatcher takes new work, or returns nil.
func (p *Pool) Ready() error {
	_, err := p.candidates()
	return err
}

// ForNewSession returns the dispatcher on which a user's next session starts.
func (p *Pool) ForNewSession(user *clusterv1.User) (*Dispatcher, error) {
	candidates, err := p.candidates()
	if err != nil {
		return nil, err
	}
	if placeByUser(candidates) {
		return pick(candidates, ident.UserKey(user)), nil
	}
	return candidates[rand.N(len(candidates))], nil
}

// For returns the home of a session, or else the dispatcher that every edge
// chooses to take it over. With a nil session it returns the user's dispatcher.
func (p *Pool) For(user *clusterv1.User, session *sessionv1.Session) (*Dispatcher, error) {
	if home, _ := p.find(session.GetHome().GetDispatcher()); home != nil {
		return home, nil
	}
	candidates, err := p.candidates()
	if err != nil {
		return nil, err
	}
	if session == nil || placeByUser(candidates) {
		return pick(candidates, ident.UserKey(user)), nil
	}
	return pick(candidates, session.GetHandle()), nil
}

// Draining returns the dispatchers that are finishing their last calls.
func (p *Pool) Draining() []*Dispatcher {
	p.mu.RLock()
	defer p.mu.RUnlock()
	var draining []*Dispatcher
	for _, m := range p.members {
		if d := m.latest.Load(); d != nil && d.draining && d.term.Valid() {
			draining = append(draining, d)
		}
	}
	return draining
}

// Await returns the dispatcher with an id, or nil if it is gone. It waits, while
// ctx lasts, for addresses that are out of touch and might be that dispatcher's.
func (p *Pool) Await(ctx context.Context, id string) *Dispatcher {
	for backoff := (rpc.Backoff{}); ; {
		if found, possible := p.find(id); found != nil || !possible || !backoff.Wait(ctx) {
			return found
		}
	}
}

// find returns the live dispatcher with an id, or whether it may yet turn up.
func (p *Pool) find(id string) (found *Dispatcher, possible bool) {
	p.mu.RLock()
	defer p.mu.RUnlock()
	for _, m := range p.members {
		d := m.latest.Load()
		if d != nil && d.ID == id && d.term.Valid() {
			return d, true
		}
		possible = possible || d == nil || d.ID == id
	}
	return nil, possible
}

// candidates returns the dispatchers that take new work, or why there are none.
func (p *Pool) candidates() ([]*Dispatcher, error) {
	p.mu.RLock()
	defer p.mu.RUnlock()
	var candidates []*Dispatcher
	var cause error
	for _, m := range p.members {
		if d, err := m.available(); err != nil {
			cause = err
		} else {
			candidates = append(candidates, d)
		}
	}
	switch {
	case len(candidates) > 0:
		return candidates, nil
	case cause != nil:
		return nil, cause
	default:
		return nil, fault.New(fault.Unavailable, "no dispatcher is connected")
	}
}

func placeByUser(candidates []*Dispatcher) bool {
	return slices.ContainsFunc(candidates, func(d *Dispatcher) bool { return d.placeByUser })
}

func pick(candidates []*Dispatcher, key string) *Dispatcher {
	ids := make([]string, len(candidates))
	for i, d := range candidates {
		ids[i] = d.ID
	}
	return candidates[slices.Index(ids, shard.Pick(ids, key))]
}

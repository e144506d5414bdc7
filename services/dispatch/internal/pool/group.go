package pool

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/holdfast-mcp/holdfast/services/dispatch/internal/client"
)

// A Group has the pools of one dispatcher, which share its cap on child processes.
type Group struct {
	// dispatcher starts the id of each question.
	dispatcher  string
	maxChildren int
	// idleTimeout closes connections that belong to no session.
	idleTimeout time.Duration
	running     sync.WaitGroup

	// mu also guards the pools, their links and their connections.
	mu        sync.Mutex
	closed    bool
	links     map[key]*Link
	joined    map[*client.Client][]*Link
	questions map[string]*question
	// children counts the processes that are starting, running or leaving.
	children int
	leaving  map[*connection]struct{}
}

// NewGroup returns the Group of the dispatcher with the given id.
func NewGroup(dispatcher string, maxChildren int, idleTimeout time.Duration) *Group {
	return &Group{
		dispatcher:  dispatcher,
		maxChildren: maxChildren,
		idleTimeout: idleTimeout,
		links:       make(map[key]*Link),
		joined:      make(map[*client.Client][]*Link),
		questions:   make(map[string]*question),
		leaving:     make(map[*connection]struct{}),
	}
}

// NewPool returns a Pool of the Group. It costs nothing until it is used.
func (g *Group) NewPool(config Config) *Pool {
	return &Pool{Group: g, config: config, soleEra: config.Era}
}

// Leave ends c's use of its links, and a session's own connections with it. It
// does not wait for the servers.
func (g *Group) Leave(c *client.Client) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, l := range g.joined[c] {
		l.leaveLocked(c)
	}
	delete(g.joined, c)
}

// Holds reports whether c would lose anything by leaving: a connection of its
// own, a question that it has yet to answer, or a task that it has yet to collect.
func (g *Group) Holds(c *client.Client) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return slices.ContainsFunc(g.joined[c], func(l *Link) bool { return l.holdsLocked(c) })
}

// Run closes idle connections until ctx ends, and then all of them. It returns
// when they are gone.
func (g *Group) Run(ctx context.Context) {
	ticker := time.NewTicker(max(min(g.idleTimeout, probeIdle)/4, time.Millisecond))
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			g.sweep()
		case <-ctx.Done():
			g.close()
			return
		}
	}
}

func (g *Group) sweep() {
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, l := range g.links {
		if l.conn != nil {
			maps.DeleteFunc(l.conn.tasks, func(_ string, t *task) bool { return time.Now().After(t.expires) })
		}
		if l.expiredLocked() {
			l.conn.retireLocked()
		}
		if time.Since(l.retryAt) > maxBackoff {
			l.failures = 0
		}
		// The wait is for calls that had chosen the server when it was retired.
		if l.pool.retiredLocked() && time.Since(l.pool.retiredAt) > probeIdle && l.conn == nil {
			g.dissolveLocked(l)
		}
		l.dropIfUnusedLocked()
	}
}

func (g *Group) dissolveLocked(l *Link) {
	for member := range l.members {
		g.joined[member] = slices.DeleteFunc(g.joined[member], func(other *Link) bool { return other == l })
	}
	clear(l.members)
	delete(g.links, l.key)
}

func (g *Group) close() {
	g.mu.Lock()
	g.closed = true
	for _, l := range g.links {
		if l.conn != nil {
			l.conn.retireLocked()
		}
	}
	g.mu.Unlock()
	g.running.Wait()
}

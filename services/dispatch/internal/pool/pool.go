// Package pool decides which connection to a server each client uses. It starts
// connections on demand, within a cap, and routes what the server sends unasked
// to the client that it belongs to.
package pool

import (
	"context"
	"log/slog"
	"maps"
	"sync"
	"time"

	"github.com/holdfast-mcp/holdfast/internal/ident"
	"github.com/holdfast-mcp/holdfast/internal/jsonrpc"
	"github.com/holdfast-mcp/holdfast/services/dispatch/internal/client"
	"github.com/holdfast-mcp/holdfast/services/dispatch/internal/handshake"
	"github.com/holdfast-mcp/holdfast/services/dispatch/internal/upstream"
)

// probeIdle is how long a probe's child waits for the lists that follow an
// initialize. It holds no state, so it need not wait longer.
const probeIdle = time.Minute

// A Scope says who shares a connection.
type Scope int

// The scopes.
const (
	PerSession Scope = iota
	PerUser
	Shared
	probing
)

// Config configures a Pool.
type Config struct {
	Name   string
	Server upstream.Server
	// Stdio says that each connection is a child process, which counts against
	// MaxChildren and cannot say which call a message belongs to.
	Stdio        bool
	Scope        Scope
	ForwardRoots bool
	MaxChildren  int
	// IdleTimeout closes connections that belong to no session.
	IdleTimeout time.Duration
	// Own is how Holdfast introduces itself.
	Own handshake.Hello
	Log *slog.Logger
}

// A Pool has the connections to one server.
type Pool struct {
	config  Config
	running sync.WaitGroup

	// mu also guards the links and their connections.
	mu        sync.Mutex
	closed    bool
	links     map[key]*Link
	questions map[string]*question
	// children counts the processes that are starting, running or leaving.
	children int
	leaving  map[*connection]struct{}
	// dispatcher starts the id of each question.
	dispatcher string
}

// A key names a Link. Only the fields that its scope needs are set.
type key struct {
	scope   Scope
	session ident.Handle
	user    string
	profile handshake.Profile
}

// New returns the Pool of the dispatcher with the given id.
func New(dispatcher string, config Config) *Pool {
	return &Pool{
		config:     config,
		dispatcher: dispatcher,
		links:      make(map[key]*Link),
		questions:  make(map[string]*question),
		leaving:    make(map[*connection]struct{}),
	}
}

// Profile returns the profile that the server sees in a client that said hello.
func (p *Pool) Profile(hello handshake.Hello) handshake.Profile { return p.offer(hello).Profile() }

// offer returns what the server may be told of a client.
func (p *Pool) offer(hello handshake.Hello) handshake.Hello {
	switch {
	case p.config.Stdio && p.config.Scope == Shared:
		return p.config.Own
	case p.config.Stdio && !p.config.ForwardRoots:
		// A server may take roots for folders on this host.
		return hello.Without(handshake.Roots)
	default:
		return hello
	}
}

// Join returns the link that c uses until it leaves. It starts nothing.
func (p *Pool) Join(c *client.Client) *Link {
	var k key
	switch {
	case p.config.Scope == Shared:
		k = key{scope: Shared, profile: p.Profile(c.Hello)}
	case p.config.Scope == PerUser || c.Session == "":
		k = key{scope: PerUser, user: ident.UserKey(c.User)}
	default:
		k = key{scope: PerSession, user: ident.UserKey(c.User), session: c.Session}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	l := p.linkLocked(k)
	l.members[c] = make(map[*question]struct{})
	if l.conn != nil && hasWishes(c) {
		l.conn.stale = true
		l.conn.arrivals++
	}
	return l
}

// Probe returns the link that stands in for clients with a profile, and serves
// no calls. When one of its lists changes it calls changed, which reports
// whether those clients need to be told.
func (p *Pool) Probe(profile handshake.Profile, changed func(notification jsonrpc.Message) bool) *Link {
	p.mu.Lock()
	defer p.mu.Unlock()
	l := p.linkLocked(key{scope: probing, profile: profile})
	l.changed = changed
	return l
}

func (p *Pool) linkLocked(k key) *Link {
	l := p.links[k]
	if l == nil {
		l = &Link{pool: p, key: k, members: make(map[*client.Client]map[*question]struct{})}
		p.links[k] = l
	}
	return l
}

// Run closes idle connections until ctx ends, and then all of them. It returns
// when they are gone.
func (p *Pool) Run(ctx context.Context) {
	ticker := time.NewTicker(max(min(p.config.IdleTimeout, probeIdle)/4, time.Millisecond))
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			p.sweep()
		case <-ctx.Done():
			p.close()
			return
		}
	}
}

func (p *Pool) sweep() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, l := range p.links {
		if l.conn != nil {
			maps.DeleteFunc(l.conn.tasks, func(_ string, t *task) bool { return time.Now().After(t.expires) })
		}
		if l.expiredLocked() {
			l.conn.retireLocked()
		}
		if time.Since(l.retryAt) > maxBackoff {
			l.failures = 0
		}
		l.dropIfUnusedLocked()
	}
}

func (p *Pool) close() {
	p.mu.Lock()
	p.closed = true
	for _, l := range p.links {
		if l.conn != nil {
			l.conn.retireLocked()
		}
	}
	p.mu.Unlock()
	p.running.Wait()
}

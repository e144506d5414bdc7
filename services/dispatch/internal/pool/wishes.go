package pool

import (
	"cmp"
	"context"
	"time"

	"github.com/holdfast-mcp/holdfast/internal/jsonrpc"
	"github.com/holdfast-mcp/holdfast/internal/protocol"
	"github.com/holdfast-mcp/holdfast/services/dispatch/internal/client"
)

// tellTimeout bounds each request that repeats a client's wish to the server.
const tellTimeout = 10 * time.Second

// wishes are what the clients of a link, together, want the server to send.
type wishes struct {
	// level is the lowest that any has set. Each client filters by its own.
	level         client.Level
	subscriptions map[string]bool
}

func (l *Link) subscription(uri string) client.Subscription {
	return client.Subscription{Server: l.pool.config.Name, URI: uri}
}

func (l *Link) hasWishes(c *client.Client) bool {
	return c.Level() != client.NoLevel || len(c.SubscribedURIs(l.pool.config.Name)) > 0
}

func (l *Link) wishesLocked() wishes {
	all := wishes{subscriptions: make(map[string]bool)}
	for member := range l.members {
		if level := member.Level(); level != client.NoLevel && (all.level == client.NoLevel || level < all.level) {
			all.level = level
		}
		for _, uri := range member.SubscribedURIs(l.pool.config.Name) {
			all.subscriptions[uri] = true
		}
	}
	return all
}

// Subscribe forwards a resources/subscribe, and routes the resource's updates
// to its client if the server agrees.
func (l *Link) Subscribe(call *client.Call, uri string) (jsonrpc.Message, error) {
	return l.use(call, func(conn *connection) (jsonrpc.Message, error) {
		if !conn.takeTurn(call.Context()) {
			return jsonrpc.Message{}, context.Cause(call.Context())
		}
		defer conn.endTurn()
		// The first update may overtake the response.
		before := call.Client.Subscribed(l.subscription(uri))
		call.Client.SetSubscribed(l.subscription(uri), true)
		response, err := conn.relay(call)
		if err != nil || response.IsError() {
			call.Client.SetSubscribed(l.subscription(uri), before)
		} else {
			conn.told.subscriptions[uri] = true
		}
		return response, err
	})
}

// Reconcile tells a running server of a change in a member's log level or
// subscriptions. One that starts later is told then.
func (l *Link) Reconcile(ctx context.Context) {
	if conn := l.current(ctx); conn != nil {
		conn.reconcile(ctx)
	}
}

// ReconcileSoon is Reconcile that does not wait. The link's next call does.
func (l *Link) ReconcileSoon() {
	l.pool.mu.Lock()
	defer l.pool.mu.Unlock()
	if l.conn != nil {
		l.conn.outdateLocked()
		go l.conn.reconcile(l.conn.lifetime)
	}
}

func (c *connection) outdateLocked() {
	c.stale = true
	c.arrivals++
}

// reconcile tells the server how the members' wishes differ from what it knows.
func (c *connection) reconcile(ctx context.Context) {
	if c.await(ctx) != nil || !c.takeTurn(ctx) {
		return
	}
	defer c.endTurn()
	mu := &c.link.pool.mu
	mu.Lock()
	wanted, arrivals := c.link.wishesLocked(), c.arrivals
	mu.Unlock()

	capabilities, _ := c.greeting.Object("capabilities") // unreadable ones declare nothing
	if wanted.level != c.told.level && wanted.level != client.NoLevel && capabilities.Get("logging") != nil {
		c.tell(protocol.MethodSetLevel, "level", wanted.level.String())
	}
	for uri := range wanted.subscriptions {
		if !c.told.subscriptions[uri] {
			c.tell(protocol.MethodSubscribe, "uri", uri)
		}
	}
	for uri := range c.told.subscriptions {
		if !wanted.subscriptions[uri] {
			c.tell(protocol.MethodUnsubscribe, "uri", uri)
		}
	}
	c.told = wanted

	mu.Lock()
	defer mu.Unlock()
	c.stale = c.arrivals != arrivals
}

// tell is for all the members, so it does not end with the call that led to it.
func (c *connection) tell(method, param, value string) {
	ctx, cancel := context.WithTimeout(c.lifetime, tellTimeout)
	defer cancel()
	response, err := c.peer.Ask(ctx, method, jsonrpc.Object{}.With(param, jsonrpc.Quote(value)).Encode())
	if err := cmp.Or(err, response.Err()); err != nil && c.lifetime.Err() == nil {
		c.link.pool.config.Log.Warn("the server did not take a client's setting", "method", method, "error", err)
	}
}

func (c *connection) takeTurn(ctx context.Context) bool {
	select {
	case c.turn <- struct{}{}:
		return true
	case <-ctx.Done():
		return false
	}
}

func (c *connection) endTurn() { <-c.turn }

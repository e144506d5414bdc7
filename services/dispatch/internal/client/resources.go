package client

import (
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/hashicorp/golang-lru/v2/simplelru"
)

const (
	// maxOrigins is how many URIs a client remembers the server of.
	maxOrigins     = 256
	maxOriginBytes = 2048
)

// A Subscription is a wish for the updates of one server's resource.
type Subscription struct{ Server, URI string }

// ParseSubscription is the reverse of [Subscription.Record].
func ParseSubscription(record string) Subscription {
	escaped, uri, _ := strings.Cut(record, "=")
	server, _ := url.QueryUnescape(escaped) // an unreadable one is no server's
	return Subscription{Server: server, URI: uri}
}

// Record returns s as a session's record keeps it.
func (s Subscription) Record() string { return url.QueryEscape(s.Server) + "=" + s.URI }

// SetSubscribed records whether the client wants a resource's updates.
func (c *Client) SetSubscribed(s Subscription, subscribed bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !subscribed {
		delete(c.subscriptions, s)
		return
	}
	if c.subscriptions == nil {
		c.subscriptions = make(map[Subscription]struct{})
	}
	c.subscriptions[s] = struct{}{}
}

// Subscribed reports whether the client wants a resource's updates.
func (c *Client) Subscribed(s Subscription) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	_, ok := c.subscriptions[s]
	return ok
}

// Subscriptions returns all that the client has subscribed to.
func (c *Client) Subscriptions() []Subscription {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Collect(maps.Keys(c.subscriptions))
}

// SubscribedURIs returns what the client has subscribed to at one server.
func (c *Client) SubscribedURIs(server string) (uris []string) {
	for _, s := range c.Subscriptions() {
		if s.Server == server {
			uris = append(uris, s.URI)
		}
	}
	return uris
}

// SetOrigin notes the server that has shown the client a URI.
func (c *Client) SetOrigin(uri, server string) {
	if len(uri) > maxOriginBytes {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.origins == nil {
		c.origins, _ = simplelru.NewLRU[string, string](maxOrigins, nil) // fails only for size < 1
	}
	c.origins.Add(uri, server)
}

// Origin returns the server that last showed the client a URI, if it was of late.
func (c *Client) Origin(uri string) (server string, ok bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.origins == nil {
		return "", false
	}
	return c.origins.Get(uri)
}

// Within reports whether uri is the resource whole, or lies below it.
func Within(uri, whole string) bool {
	rest, ok := strings.CutPrefix(uri, whole)
	return ok && (rest == "" || strings.HasSuffix(whole, "/") || rest[0] == '/' || rest[0] == '#')
}

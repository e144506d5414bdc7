package pool

import (
	"maps"
	"slices"

	"github.com/holdfast-mcp/holdfast/internal/jsonrpc"
	"github.com/holdfast-mcp/holdfast/internal/protocol"
	"github.com/holdfast-mcp/holdfast/services/dispatch/internal/client"
	"github.com/holdfast-mcp/holdfast/services/dispatch/internal/feed"
	"github.com/holdfast-mcp/holdfast/services/dispatch/internal/peer"
)

// passOn deals with what the server sends unasked. What cannot be tied to its
// owner is never shown to a client.
func (c *connection) passOn(in peer.Unsolicited) {
	l, message := c.link, in.Message
	if message.Kind == jsonrpc.Request {
		if message.Method == protocol.MethodPing {
			c.ping(in)
		} else if err := c.ask(in); err != nil {
			c.refuse(message.ID(), err)
		}
		return
	}
	switch message.Method {
	case protocol.MethodCancelled:
		c.withdraw(message)
	case "notifications/tools/list_changed", "notifications/prompts/list_changed", "notifications/resources/list_changed":
		if l.key.scope == probing {
			l.announceForProbe(message)
		} else {
			l.announce(message, func(*client.Client) bool { return true })
		}
	case "notifications/resources/updated":
		params, _ := message.Params() // unreadable ones name no resource
		uri, _ := params.Text("uri")
		l.announce(message, func(member *client.Client) bool { return l.follows(member, uri) })
	default:
		l.pool.mu.Lock()
		owner, during := l.ownerLocked(in)
		l.pool.mu.Unlock()
		if owner != nil && !unwantedLog(owner, message) {
			l.send(owner, during, message, l.pressure())
		}
	}
}

// follows reports whether a member is to hear of a resource's update, which may
// name a part of what was subscribed to. On a shared link that may be another user's.
func (l *Link) follows(member *client.Client, uri string) bool {
	switch {
	case l.key.scope == PerSession, member.Subscribed(l.subscription(uri)):
		return true
	case l.key.scope == PerUser:
		return slices.ContainsFunc(member.SubscribedURIs(l.pool.config.Name), func(whole string) bool { return client.Within(uri, whole) })
	default:
		return false
	}
}

// ownerLocked returns the client that a message is for, or nil if that is not
// certain, and the call on whose stream it goes, if any.
func (l *Link) ownerLocked(in peer.Unsolicited) (*client.Client, *client.Call) {
	if in.Parent != nil {
		return in.Parent.Client, in.Parent
	}
	if t := l.conn.taskOfLocked(in.Message); t != nil {
		// The user may have come back for the task in another session, or in none.
		for _, call := range l.calls {
			if l.conn.collectsLocked(call, t) {
				return call.Client, call
			}
		}
		return t.client, nil
	}
	calls := l.calls
	if in.Message.Kind == jsonrpc.Request {
		calls = slices.DeleteFunc(slices.Clone(calls), func(call *client.Call) bool { return !call.TakesQuestions() })
	}
	switch {
	case l.key.scope == Shared, l.key.scope == probing, l.key.scope == PerUser && in.Parented:
		return nil, nil
	case len(calls) > 0:
		oldest := calls[0]
		if !slices.ContainsFunc(calls, func(call *client.Call) bool { return call.Client != oldest.Client }) {
			return oldest.Client, oldest
		}
	case len(l.members) == 1:
		for member := range l.members {
			if member.Holds(l.pool.config.Needs) {
				return member, nil
			}
		}
	}
	return nil, nil
}

// announce sends news that belongs to no call. It goes on a call's stream only
// for a client that would otherwise not hear it.
func (l *Link) announce(message jsonrpc.Message, concerns func(*client.Client) bool) {
	audience := make(map[*client.Client]*client.Call)
	l.pool.mu.Lock()
	for member := range l.members {
		if concerns(member) {
			audience[member] = nil
		}
	}
	for _, call := range slices.Backward(l.calls) {
		if _, ok := audience[call.Client]; ok && !call.Client.Attached() {
			audience[call.Client] = call
		}
	}
	l.pool.mu.Unlock()
	for member, during := range audience {
		l.send(member, during, message, l.pressure())
	}
}

// announceForProbe tells the sessions that get their lists from this probe.
func (l *Link) announceForProbe(message jsonrpc.Message) {
	p := l.pool
	p.mu.Lock()
	changed := l.changed
	p.mu.Unlock()
	if changed(message) {
		l.tellProfile(message, func(other *Link) bool { return other.conn == nil || !other.conn.started })
	}
}

// Announce sends news to all the server's clients that have a probe's profile.
func (l *Link) Announce(message jsonrpc.Message) {
	l.tellProfile(message, func(*Link) bool { return true })
}

func (l *Link) tellProfile(message jsonrpc.Message, concernsLocked func(*Link) bool) {
	p := l.pool
	var members []*client.Client
	p.mu.Lock()
	for _, other := range p.links {
		if other.pool == p && concernsLocked(other) {
			members = slices.AppendSeq(members, maps.Keys(other.members))
		}
	}
	p.mu.Unlock()
	for _, member := range members {
		if p.Profile(member.Hello) == l.key.profile {
			l.send(member, nil, message, feed.Refuse)
		}
	}
}

func (l *Link) send(to *client.Client, during *client.Call, notification jsonrpc.Message, pressure feed.Pressure) {
	if during == nil && !to.Holds(l.pool.config.Needs) { // a call has been checked
		return
	}
	if err := to.Send(during, l.show(to, notification), pressure); err != nil {
		l.pool.config.Log.Debug("a notification was dropped", "session", to.Session, "error", err)
	}
}

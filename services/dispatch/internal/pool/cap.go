package pool

import (
	"cmp"

	"github.com/holdfast-mcp/holdfast/internal/jsonrpc"
)

// reserveLocked finds a place under the cap for a child that user needs. If the
// place is still another's, it returns that connection, to be waited for.
func (p *Pool) reserveLocked(user string) (predecessor *connection, err error) {
	if !p.config.Stdio {
		return nil, nil
	}
	if p.children < p.maxChildren {
		p.children++
		return nil, nil
	}
	for conn := range p.leaving {
		if !conn.bequeathed {
			conn.bequeathed = true
			return conn, nil
		}
	}
	victim := p.victimLocked(user)
	if victim == nil {
		return nil, jsonrpc.Errorf(jsonrpc.CodeRefused, "server %q was not started: Holdfast is at its limit of %d processes, and all are busy", p.config.Name, p.maxChildren)
	}
	if victim.key.scope != probing {
		victim.pool.config.Log.Info("stopping an idle server to make room", "session", victim.key.session, "limit", p.maxChildren)
	}
	predecessor = victim.conn
	predecessor.bequeathed = true
	predecessor.retireLocked()
	return predecessor, nil
}

// victimLocked returns the idle link that is missed least: a probe, which holds
// no state, then the user's own, then anyone's, and of those the longest idle.
func (p *Pool) victimLocked(user string) (victim *Link) {
	rank := func(l *Link) int {
		switch {
		case l.key.scope == probing:
			return 0
		case l.key.user == user:
			return 1
		default:
			return 2
		}
	}
	for _, l := range p.links {
		if l.pool.config.Stdio && l.idleLocked() && (victim == nil || cmp.Or(cmp.Compare(rank(l), rank(victim)), l.lastUsed.Compare(victim.lastUsed)) < 0) {
			victim = l
		}
	}
	return victim
}

// vacate gives up the place of a connection whose server has exited.
func (p *Pool) vacate(conn *connection) {
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.leaving, conn)
	if p.config.Stdio && !conn.bequeathed {
		p.children--
	}
	close(conn.gone)
}

// Package listed reads the lists of MCP, and remembers which ones a session's
// client has got, so that it can be told of changes that happened while no
// dispatcher had the session in memory.
package listed

import (
	"maps"
	"sync"

	"github.com/holdfast-mcp/holdfast/internal/jsonrpc"
)

// A Memory has one session's digests, by method, and keeps its record up to date.
type Memory struct {
	saving sync.Mutex // guards saved, and is held through a save
	save   func(method string, digest Digest) error
	saved  map[string]Digest

	mu sync.Mutex
	// held is what the client goes by, and partial is for lists that it is paging through.
	held, partial map[string]Digest
	// doubtful has the held digests that came from the record and await a check.
	doubtful map[string]Digest
}

// NewMemory returns the Memory of a session whose record has the given digests.
func NewMemory(recorded map[string]uint64, save func(method string, digest Digest) error) *Memory {
	held := make(map[string]Digest)
	for method, digest := range recorded {
		held[method] = Digest(digest)
	}
	return &Memory{save: save, held: held, saved: maps.Clone(held), doubtful: maps.Clone(held), partial: make(map[string]Digest)}
}

// Got notes a page that the client is about to get. A list that is now whole is
// saved before Got returns, so that a crash after the reply cannot lose it.
func (m *Memory) Got(method string, first bool, result jsonrpc.Value) {
	digest, whole := m.add(method, first, result)
	if !whole {
		return
	}
	m.saving.Lock()
	defer m.saving.Unlock()
	if m.saved[method] == digest {
		return
	}
	// A failure does not keep the list from the client. Its next one is saved.
	delete(m.saved, method)
	if m.save(method, digest) == nil {
		m.saved[method] = digest
	}
}

func (m *Memory) add(method string, first bool, result jsonrpc.Value) (digest Digest, whole bool) {
	page, next := Digest(0).Add(method, result)
	m.mu.Lock()
	defer m.mu.Unlock()
	sum, begun := m.partial[method]
	if first {
		sum = Empty
	} else if !begun {
		return 0, false
	}
	if next != nil {
		m.partial[method] = sum + page
		return 0, false
	}
	delete(m.partial, method)
	m.held[method] = sum + page
	return sum + page, true
}

// Told notes a notification that is queued for the client. A crash may yet lose
// it, so the record keeps the old digest, and the next home tells the client again.
func (m *Memory) Told(notification string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for method := range m.held {
		if Notification(method) == notification {
			m.held[method] = 0
		}
	}
}

// Holds reports whether the client still goes by the list with this digest.
func (m *Memory) Holds(method string, digest Digest) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.held[method] == digest
}

// TakeDoubtful returns, once, the digests that need to be checked.
func (m *Memory) TakeDoubtful() map[string]Digest {
	m.mu.Lock()
	defer m.mu.Unlock()
	doubtful := m.doubtful
	m.doubtful = nil
	return doubtful
}

// Doubt gives back a digest that could not be checked.
func (m *Memory) Doubt(method string, digest Digest) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.doubtful == nil {
		m.doubtful = make(map[string]Digest)
	}
	m.doubtful[method] = digest
}

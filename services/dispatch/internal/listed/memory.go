// Package listed reads the lists of MCP, and remembers which ones a session's
// client has got, so that it can be told of changes that happened while no
// dispatcher had the session in memory.
package listed

import (
	"maps"
	"sync"

	"github.com/holdfast-mcp/holdfast/internal/jsonrpc"
)

// A Memory has one session's digests, by method, and keeps its record up to date
// in the background.
type Memory struct {
	save func(method string, digest Digest) error

	mu sync.Mutex
	// held is what the client has, saved is what the record says, and partial is
	// for lists that the client is paging through.
	held, saved, partial map[string]Digest
	// doubtful has the held digests that came from the record and await a check.
	doubtful map[string]Digest
	saving   bool
}

// NewMemory returns the Memory of a session whose record has the given digests.
func NewMemory(recorded map[string]uint64, save func(method string, digest Digest) error) *Memory {
	held := make(map[string]Digest)
	for method, digest := range recorded {
		held[method] = Digest(digest)
	}
	return &Memory{save: save, held: held, saved: maps.Clone(held), doubtful: maps.Clone(held), partial: make(map[string]Digest)}
}

// Got notes a page that the client was given. A list counts once it is whole.
func (m *Memory) Got(method string, first bool, result jsonrpc.Value) {
	page, next := Digest(0).Add(method, result)
	m.mu.Lock()
	defer m.mu.Unlock()
	sum, begun := m.partial[method]
	if first {
		sum = Empty
	} else if !begun {
		return
	}
	if next != nil {
		m.partial[method] = sum + page
		return
	}
	delete(m.partial, method)
	m.holdLocked(method, sum+page)
}

// Told notes a notification that the client was sent.
func (m *Memory) Told(notification string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for method := range m.held {
		if Notification(method) == notification {
			m.holdLocked(method, 0)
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

func (m *Memory) holdLocked(method string, digest Digest) {
	m.held[method] = digest
	if !m.saving && m.saved[method] != digest {
		m.saving = true
		go m.flush()
	}
}

// flush stops at a failure, and leaves the rest until the client lists again.
func (m *Memory) flush() {
	m.mu.Lock()
	defer m.mu.Unlock()
	defer func() { m.saving = false }()
	for method, ok := m.unsavedLocked(); ok; method, ok = m.unsavedLocked() {
		digest := m.held[method]
		m.mu.Unlock()
		err := m.save(method, digest)
		m.mu.Lock()
		if err != nil {
			return
		}
		m.saved[method] = digest
	}
}

func (m *Memory) unsavedLocked() (method string, ok bool) {
	for method, digest := range m.held {
		if m.saved[method] != digest {
			return method, true
		}
	}
	return "", false
}

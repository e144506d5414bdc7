package follow

import (
	"maps"
	"sync"

	"github.com/holdfast-mcp/holdfast/internal/ident"
)

// Receipts holds how far standalone streams have been delivered, until that is
// on disk. It has at most one entry for each session.
type Receipts struct {
	noted chan struct{}

	mu      sync.Mutex
	unsaved map[string]uint64
}

// NewReceipts returns empty Receipts.
func NewReceipts() *Receipts {
	return &Receipts{noted: make(chan struct{}, 1), unsaved: make(map[string]uint64)}
}

// Noted signals that there is something to flush.
func (r *Receipts) Noted() <-chan struct{} { return r.noted }

// Flush hands save the positions by session handle, if there are any, and
// forgets them if it succeeds.
func (r *Receipts) Flush(save func(delivered map[string]uint64) error) error {
	r.mu.Lock()
	batch := maps.Clone(r.unsaved)
	r.mu.Unlock()
	if len(batch) == 0 {
		return nil
	}
	if err := save(batch); err != nil {
		return err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	maps.DeleteFunc(r.unsaved, func(session string, position uint64) bool { return position <= batch[session] })
	return nil
}

func (r *Receipts) note(session ident.Handle, position uint64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.unsaved[string(session)] = max(r.unsaved[string(session)], position)
	select {
	case r.noted <- struct{}{}:
	default:
	}
}

func (r *Receipts) position(session ident.Handle) uint64 {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.unsaved[string(session)]
}

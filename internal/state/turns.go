package state

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/holdfast-mcp/holdfast/internal/ident"
)

type turnKey struct {
	owner ident.Handle
	key   string
}

// turns lets one writer of a key go at a time, in order of arrival. Left to race,
// n updates would cost n² attempts.
type turns struct {
	mu     sync.Mutex
	queues map[turnKey]*queue
}

// A queue exists while its key has writers.
type queue struct {
	writers int // guarded by turns.mu
	turn    chan struct{}
	// outageAt is when a writer last gave up on the shard. The turn guards it.
	outageAt time.Time
}

// take runs write in its turn. Writers that have waited through another's wait for
// the shard fail with it, or the last of n would wait n times as long.
func (t *turns) take(ctx context.Context, key turnKey, write func() error) error {
	arrived := time.Now()
	q := t.join(key)
	defer t.leave(key, q)
	select {
	case q.turn <- struct{}{}:
		defer func() { <-q.turn }()
	case <-ctx.Done():
		return ctx.Err()
	}
	if q.outageAt.After(arrived) {
		return errUnreachable
	}
	err := write()
	if errors.Is(err, errUnreachable) {
		q.outageAt = time.Now()
	}
	return err
}

func (t *turns) join(key turnKey) *queue {
	t.mu.Lock()
	defer t.mu.Unlock()
	q := t.queues[key]
	if q == nil {
		q = &queue{turn: make(chan struct{}, 1)}
		t.queues[key] = q
	}
	q.writers++
	return q
}

func (t *turns) leave(key turnKey, q *queue) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if q.writers--; q.writers == 0 {
		delete(t.queues, key)
	}
}

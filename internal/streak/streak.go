// Package streak counts how often a client has done one thing in a row.
package streak

import (
	"hash/maphash"
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"
)

const (
	// Lapse is the pause after which a streak starts again.
	Lapse = 10 * time.Minute
	// maxStreaks bounds a Table's memory. The streak that grew longest ago makes room.
	maxStreaks = 4096
)

var seed = maphash.MakeSeed()

// A Table has a streak for each key. It keeps only the keys' hashes, so they may
// be of any size, or secret. Its zero value is ready to use.
type Table[K comparable] struct {
	mu      sync.Mutex
	streaks *simplelru.LRU[uint64, *streak]
}

type streak struct {
	count       int
	first, last time.Time
}

// Add counts an event that began at the given time and has just ended. It returns
// the streak's length and age. An event that overlaps the last is no repeat of it,
// but another client's or a parallel one: it is not counted, and has length 0.
func (t *Table[K]) Add(key K, began time.Time) (length int, age time.Duration) {
	hash := maphash.Comparable(seed, key)
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.streaks == nil {
		t.streaks, _ = simplelru.NewLRU[uint64, *streak](maxStreaks, nil) // fails only for a size < 1
	}
	s, known := t.streaks.Get(hash)
	if !known || began.Sub(s.last) > Lapse {
		s = &streak{first: began}
		t.streaks.Add(hash, s)
	} else if began.Before(s.last) {
		return 0, 0
	}
	s.count++
	s.last = time.Now()
	return s.count, s.last.Sub(s.first)
}

// End forgets key's streak.
func (t *Table[K]) End(key K) {
	hash := maphash.Comparable(seed, key)
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.streaks != nil {
		t.streaks.Remove(hash)
	}
}

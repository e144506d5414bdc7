package ratelimit

import (
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"
	"golang.org/x/time/rate"
)

// maxKeys bounds a Limiter's memory. The key that was seen longest ago makes
// room, and starts afresh if it comes back.
const maxKeys = 100_000

// A Limiter keeps an allowance for each key. Its zero value is ready to use.
type Limiter[K comparable] struct {
	mu      sync.Mutex
	buckets *simplelru.LRU[K, bucket]
}

type bucket struct {
	rate   Rate
	tokens *rate.Limiter
}

// Take spends n of key's allowance and returns zero, or spends nothing and returns
// how long to wait. An n above the rate's Count never fits. A key starts afresh
// when its rate changes.
func (l *Limiter[K]) Take(key K, limit Rate, n int) (wait time.Duration) {
	return l.ask(key, limit, n, true)
}

// Peek returns what Take would, and spends nothing.
func (l *Limiter[K]) Peek(key K, limit Rate, n int) (wait time.Duration) {
	return l.ask(key, limit, n, false)
}

func (l *Limiter[K]) ask(key K, limit Rate, n int, spend bool) (wait time.Duration) {
	if limit.IsZero() {
		return 0
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	tokens, now := l.tokensLocked(key, limit), time.Now()
	lacking := float64(n) - tokens.TokensAt(now)
	if spend && tokens.AllowN(now, n) || lacking <= 0 {
		return 0
	}
	seconds := lacking / float64(tokens.Limit())
	return max(time.Duration(seconds*float64(time.Second)).Round(time.Millisecond), time.Millisecond)
}

func (l *Limiter[K]) tokensLocked(key K, limit Rate) *rate.Limiter {
	if l.buckets == nil {
		l.buckets, _ = simplelru.NewLRU[K, bucket](maxKeys, nil) // fails only for a size < 1
	}
	b, known := l.buckets.Get(key)
	if !known || b.rate != limit {
		b = bucket{limit, rate.NewLimiter(rate.Limit(float64(limit.Count)/limit.Per.Seconds()), limit.Count)}
		l.buckets.Add(key, b)
	}
	return b.tokens
}

package rpc

import (
	"context"
	"math/rand/v2"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// Patience is how long a request waits for a service before it is a 503.
const Patience = 5 * time.Second

// Retry repeats call while its service is unavailable and ctx lasts. The call
// must be safe to repeat, since an attempt that failed may have been applied.
func Retry[T any](ctx context.Context, call func(context.Context) (T, error)) (T, error) {
	var backoff Backoff
	for {
		result, err := call(ctx)
		if status.Code(err) != codes.Unavailable || !backoff.Wait(ctx) {
			return result, err
		}
	}
}

// Backoff paces the attempts at one thing. Its zero value is ready to use.
type Backoff struct {
	delay time.Duration
}

// Wait sleeps a little longer each time, and reports whether ctx still lasts.
func (b *Backoff) Wait(ctx context.Context) bool {
	b.delay = min(max(2*b.delay, 10*time.Millisecond), 400*time.Millisecond)
	return sleep(ctx, b.delay/2+rand.N(b.delay/2))
}

// sleep reports whether ctx lasted for d.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}

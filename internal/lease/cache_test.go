package lease

import (
	"context"
	"strconv"
	"testing"
	"testing/synctest"
	"time"
)

func TestCacheShrinksToTheKeysInUse(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cache := NewCache[int](1000, nil)
		use := func(prefix string, keys int) {
			for i := range keys {
				_, _ = cache.Get(t.Context(), prefix+strconv.Itoa(i), func(context.Context) (Loaded[int], error) {
					return Loaded[int]{MaxAge: time.Minute}, nil
				})
			}
		}
		use("idle", 100)
		time.Sleep(2 * time.Minute)
		use("busy", 60)
		if got := cache.entries.Len(); got != 60 {
			t.Errorf("%d entries are kept, want 60", got)
		}
	})
}

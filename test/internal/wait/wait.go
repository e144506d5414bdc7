// Package wait lets tests wait on conditions instead of sleeping.
package wait

import (
	"testing"
	"time"
)

// Patience bounds every wait. It only matters to a test that fails, so it is
// long enough for a busy machine.
const Patience = 2 * time.Minute

const pollEvery = 25 * time.Millisecond

// Eventually returns once holds is true, and fails the test if it never is.
func Eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(Patience); !holds(); time.Sleep(pollEvery) {
		if time.Now().After(deadline) {
			t.Fatalf("waited %v in vain until %s", Patience, what)
		}
	}
}

// For receives from c, and fails the test if nothing comes.
func For[T any](t testing.TB, what string, c <-chan T) T {
	t.Helper()
	select {
	case value := <-c:
		return value
	case <-time.After(Patience):
		t.Fatalf("waited %v in vain for %s", Patience, what)
		panic("unreachable")
	}
}

package holdfast

import (
	"context"

	"github.com/holdfast-mcp/holdfast/internal/state"
)

// State is a small key-value store that survives restarts. It belongs to the
// caller's session and is deleted with it. For a caller with no session it belongs
// to the user, and expires when it has long gone unwritten.
//
// A nil value stands for no value; an empty one is a value. A write that succeeds
// is on disk. One that fails was applied once or not at all, and its error says so
// if it may have been. A State is safe for concurrent use.
type State struct {
	store *state.Store
}

// StateFrom returns the state of the caller whose request is being handled. If ctx
// does not come from a request's handler, every method returns an error.
func StateFrom(ctx context.Context) *State {
	return &State{store: state.FromContext(ctx)}
}

// Get returns the value of key, or nil if it has none.
func (s *State) Get(ctx context.Context, key string) ([]byte, error) {
	return s.store.Get(ctx, key)
}

// Set replaces the value of key.
func (s *State) Set(ctx context.Context, key string, value []byte) error {
	return s.store.Set(ctx, key, value)
}

// Delete removes key. It is no error if key has no value.
func (s *State) Delete(ctx context.Context, key string) error {
	return s.store.Set(ctx, key, nil)
}

// Update atomically replaces the value of key with what change makes of it. If
// change fails, nothing is written and Update returns its error.
//
// change runs again if another process writes the key first, so it should have no
// side effects, and must not write to the State. At most one result is stored.
func (s *State) Update(ctx context.Context, key string, change func(old []byte) ([]byte, error)) error {
	return s.store.Update(ctx, key, change)
}

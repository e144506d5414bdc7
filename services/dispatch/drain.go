package dispatch

import (
	"context"
	"time"

	"github.com/holdfast-mcp/holdfast/internal/fault"
	"github.com/holdfast-mcp/holdfast/internal/ident"
	"github.com/holdfast-mcp/holdfast/internal/jsonrpc"
	"github.com/holdfast-mcp/holdfast/internal/lease"
	"github.com/holdfast-mcp/holdfast/internal/rpc"
)

// flushTimeout is how long shutdown waits for the last answers to get out. After
// that the shards answer for this dispatcher.
const flushTimeout = 3 * time.Second

var errLeaving = fault.New(fault.Unavailable, "the dispatcher is shutting down")

// Drain takes on no more work, and returns as soon as no call runs. Calls that
// outlast the DrainTimeout are answered with an error.
func (s *Service) Drain() { s.drainOnce.Do(s.drain) }

func (s *Service) drain() {
	s.admission.Lock()
	s.draining.Store(true)
	s.admission.Unlock()
	close(s.leaving)
	s.home.Drain()
	// An edge that does not hear of it is turned away, so nothing waits for this.
	go func() { _ = s.grantor.Change(s.alive, lease.DescriptionKey) }()

	idle := make(chan struct{})
	go func() {
		s.calls.Wait()
		close(idle)
	}()
	select {
	case <-idle:
	case <-time.After(s.config.DrainTimeout):
		s.config.Log.Warn("ending the calls that outlasted the drain timeout", "timeout", s.config.DrainTimeout)
	}
	s.stopWorking(jsonrpc.OutcomeUnknown(errLeaving.Message))
	flushing, cancel := context.WithTimeout(s.alive, flushTimeout)
	defer cancel()
	select {
	case <-idle:
		s.home.Flush(flushing)
	case <-flushing.Done():
		s.config.Log.Warn("shutting down before every call's answer was delivered")
	}
}

// admit counts one more call, unless the dispatcher is draining.
func (s *Service) admit() bool {
	s.admission.RLock()
	defer s.admission.RUnlock()
	if s.draining.Load() {
		return false
	}
	s.calls.Add(1)
	return true
}

// turnAway frees a session for another dispatcher, and returns the fault that
// sends the edge there.
func (s *Service) turnAway(ctx context.Context, session string) error {
	handle, ok := ident.ParseHandle(session)
	if !ok {
		return errLeaving
	}
	// Shutdown does not wait for this, and the edge must still learn that its call
	// was not run.
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(s.alive, cancel)()
	if err := s.home.Release(ctx, handle, rpc.CallerFrom(ctx).GetUser()); err != nil {
		return err
	}
	return fault.New(fault.NotHome, "%s", errLeaving.Message)
}

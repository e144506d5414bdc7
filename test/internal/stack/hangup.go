package stack

import (
	"syscall"
	"testing"
)

// Hangup asks the process to reload its config file.
func (p *Process) Hangup(t testing.TB) {
	t.Helper()
	p.signal(t, syscall.SIGHUP)
}

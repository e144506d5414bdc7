package stack

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/holdfast-mcp/holdfast/test/internal/wait"
)

// A Fixture observes the stdio fixture's processes through the folder that they
// share. The test fails if one of them outlives Holdfast.
type Fixture struct {
	// Journal has a line for each message that any of them received.
	Journal Output

	dir string
}

// NewFixture is for a test that needs a command line of its own for the fixture.
func NewFixture(t testing.TB) Fixture {
	t.Helper()
	dir := t.TempDir()
	f := Fixture{Journal: Output(filepath.Join(dir, "journal")), dir: dir}
	t.Cleanup(func() { f.AwaitRunning(t, 0) })
	return f
}

// Command returns the command line that runs the fixture.
func (f Fixture) Command(t testing.TB, flags ...string) []string {
	t.Helper()
	return append([]string{StdioServer.Path(t), "-dir", f.dir}, flags...)
}

// Release ends the calls of the block tool that wait at gate.
func (f Fixture) Release(t testing.TB, gate string) {
	t.Helper()
	if err := os.WriteFile(filepath.Join(f.dir, gate+".gate"), nil, 0o600); err != nil {
		t.Fatal(err)
	}
}

// Running returns the ids of the live processes, as the pid tool gives them.
// Each holds a lock while it lives, so neither a zombie nor a reused id counts.
func (f Fixture) Running(t testing.TB) []string {
	t.Helper()
	locks, err := filepath.Glob(filepath.Join(f.dir, "*.lock"))
	if err != nil {
		t.Fatal(err)
	}
	var pids []string
	for _, path := range locks {
		lock, err := os.Open(path)
		if err != nil {
			t.Fatal(err)
		}
		if syscall.Flock(int(lock.Fd()), syscall.LOCK_SH|syscall.LOCK_NB) != nil {
			pids = append(pids, strings.TrimSuffix(filepath.Base(path), ".lock"))
		}
		lock.Close()
	}
	return pids
}

// AwaitRunning waits until no more than most processes are left.
func (f Fixture) AwaitRunning(t testing.TB, most int) {
	t.Helper()
	wait.Eventually(t, "the fixture's spare processes have exited", func() bool { return len(f.Running(t)) <= most })
}

package stdio

import (
	"errors"
	"log/slog"
	"os"
	"os/exec"
	"sync/atomic"
	"time"

	"github.com/holdfast-mcp/holdfast/internal/telemetry"
)

// A process is a running child, with Holdfast's ends of its pipes.
type process struct {
	cmd            *exec.Cmd
	group          group
	stdin          *os.File
	stdout, stderr outputPipe
	// exited is closed once the child itself is reaped and cmd.ProcessState is set.
	exited chan struct{}
}

// startProcess makes the pipes itself: exec would close its own when the child
// exits, and lose what has not been read by then.
func startProcess(cmd *exec.Cmd, log *slog.Logger) (*process, error) {
	childIn, stdin, inErr := os.Pipe()
	stdout, childOut, outErr := os.Pipe()
	stderr, childErr, errErr := os.Pipe()
	defer closeFiles(childIn, childOut, childErr)

	p := &process{cmd: cmd, stdin: stdin, exited: make(chan struct{})}
	p.stdout.file, p.stderr.file = stdout, stderr
	err := errors.Join(inErr, outErr, errErr)
	if err == nil {
		cmd.Stdin, cmd.Stdout, cmd.Stderr = childIn, childOut, childErr
		p.group, err = startGroup(cmd, log)
	}
	if err != nil {
		closeFiles(stdin, stdout, stderr)
		return nil, err
	}
	telemetry.Children.Inc()
	go func() {
		_ = cmd.Wait() // ProcessState says how it ended
		telemetry.Children.Dec()
		close(p.exited)
	}()
	return p, nil
}

// end gives the child, whose input is being closed, time to leave by itself, and
// then ends whatever is left of its group.
func (p *process) end(grace time.Duration) {
	select {
	case <-p.exited:
	case <-time.After(grace):
	}
	p.group.end(grace, p.exited)
	_ = p.cmd.Process.Kill() // in case it has moved to another group
	<-p.exited
	closeFiles(p.stdin)
	p.stdout.drain()
	p.stderr.drain()
}

// closeFiles is for pipes, which have nothing to flush. They may be nil or closed.
func closeFiles(files ...*os.File) {
	for _, file := range files {
		_ = file.Close()
	}
}

// drainPatience is how long a pipe may stay empty once its writers should be gone.
const drainPatience = time.Second

// An outputPipe is a child's stdout or stderr. A process that has left the group
// can hold it open for ever, so its end cannot be counted on.
type outputPipe struct {
	file     *os.File
	draining atomic.Bool
}

func (p *outputPipe) Read(buffer []byte) (int, error) {
	if p.draining.Load() {
		p.drain()
	}
	return p.file.Read(buffer)
}

// drain lets reads take what the pipe holds, however late they come, and then fail.
func (p *outputPipe) drain() {
	p.draining.Store(true)
	_ = p.file.SetReadDeadline(time.Now().Add(drainPatience)) // on Windows nothing leaves the group
}

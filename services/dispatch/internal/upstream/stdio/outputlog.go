package stdio

import (
	"bufio"
	"bytes"
	"io"
	"log/slog"
	"sync/atomic"

	"golang.org/x/time/rate"
)

const (
	maxLoggedBytes       = 2048
	loggedLinesPerSecond = 20
	loggedLinesBurst     = 500 // room for a few stack traces
)

// An outputLog logs what one server's children print, at a bounded rate.
type outputLog struct {
	log     *slog.Logger
	limiter *rate.Limiter
	dropped atomic.Int64
}

func newOutputLog(log *slog.Logger) *outputLog {
	return &outputLog{log: log, limiter: rate.NewLimiter(loggedLinesPerSecond, loggedLinesBurst)}
}

func (o *outputLog) line(message string, pid int, text []byte) {
	if !o.limiter.Allow() {
		o.dropped.Add(1)
		return
	}
	attrs := []any{"pid", pid, "line", string(text[:min(len(text), maxLoggedBytes)])}
	if dropped := o.dropped.Swap(0); dropped > 0 {
		attrs = append(attrs, "lines_dropped", dropped)
	}
	o.log.Info(message, attrs...)
}

// copyStderr logs the start of each line, until stderr ends.
func (o *outputLog) copyStderr(pid int, stderr io.Reader) {
	reader := bufio.NewReaderSize(stderr, maxLoggedBytes)
	for atStart := true; ; {
		text, more, err := reader.ReadLine()
		if err != nil {
			return
		}
		if atStart && len(bytes.TrimSpace(text)) > 0 {
			o.line("server stderr", pid, text)
		}
		atStart = !more
	}
}

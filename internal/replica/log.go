package replica

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"
)

// repeatAfter spaces out a warning that Raft gives at every attempt.
const repeatAfter = 30 * time.Second

// raftLog passes Raft's lines to slog: its warnings as such, and the rest as detail.
type raftLog struct {
	log *slog.Logger

	mu     sync.Mutex
	warned map[string]time.Time // by message, of which Raft has a fixed few
}

func newRaftLog(log *slog.Logger) hclog.Logger {
	logger := hclog.NewInterceptLogger(&hclog.LoggerOptions{Output: io.Discard, Level: hclog.Off})
	logger.RegisterSink(&raftLog{log: log, warned: make(map[string]time.Time)})
	return logger
}

func (l *raftLog) Accept(_ string, severity hclog.Level, message string, args ...any) {
	level := slog.LevelDebug
	if severity >= hclog.Warn && l.due(message) {
		level = slog.LevelWarn
	}
	if !l.log.Enabled(context.Background(), level) {
		return
	}
	var attrs []slog.Attr
	for i := 0; i+1 < len(args); i += 2 {
		value := args[i+1]
		if format, ok := value.(hclog.Format); ok {
			value = fmt.Sprintf(fmt.Sprint(format[0]), format[1:]...)
		}
		attrs = append(attrs, slog.String(fmt.Sprint(args[i]), fmt.Sprint(value)))
	}
	l.log.LogAttrs(context.Background(), level, "raft: "+message, attrs...)
}

func (l *raftLog) due(message string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if time.Since(l.warned[message]) < repeatAfter {
		return false
	}
	l.warned[message] = time.Now()
	return true
}

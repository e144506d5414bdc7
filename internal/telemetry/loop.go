package telemetry

import (
	"context"
	"log/slog"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/time/rate"
)

// A Loop is a way in which a client goes round in circles. Operators alert on its
// name, so a name never changes.
type Loop string

// The loops that are detected.
const (
	InitializeLoop   Loop = "initialize"
	UnauthorizedLoop Loop = "unauthorized"
	ChildLoop        Loop = "child_per_call"
)

var loops = metrics.NewCounterVec(prometheus.CounterOpts{
	Name: "holdfast_client_loops_total", Help: "Times that a client was found going round in a loop.",
}, []string{"kind"})

// A client that keeps changing its name must not flood the log, or hide another kind.
var loopWarnings = make(map[Loop]*rate.Limiter)

func init() {
	for _, loop := range []Loop{InitializeLoop, UnauthorizedLoop, ChildLoop} {
		loopWarnings[loop] = rate.NewLimiter(0.1, 20)
		loops.WithLabelValues(string(loop)) // increase() misses a series' first value
	}
}

// Report counts a client that was found in the loop, and warns of it.
func (l Loop) Report(ctx context.Context, log *slog.Logger, likelyCause string, client ...any) {
	loops.WithLabelValues(string(l)).Inc()
	if loopWarnings[l].Allow() {
		log.With("kind", string(l), "likely_cause", likelyCause).WarnContext(ctx, "a client is looping", client...)
	}
}

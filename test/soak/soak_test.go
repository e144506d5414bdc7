//go:build soak && linux

package soak

import (
	"context"
	"flag"
	"fmt"
	"os"
	"runtime"
	"sync"
	"testing"
	"time"

	"github.com/holdfast-mcp/holdfast/test/internal/fixture/eraserver"
	"github.com/holdfast-mcp/holdfast/test/internal/stack"
	"github.com/holdfast-mcp/holdfast/test/internal/wait"
)

var duration = flag.Duration("duration", 20*time.Minute, "how long TestSoak keeps up its traffic")

// shortLives lets all that the traffic abandons end many times over within a run.
var shortLives = stack.Flags{
	stack.Edge:     {"--heartbeat=2s"},
	stack.Session:  {"--session-ttl=15s", "--event-retention=10s", "--task-ttl=10s"},
	stack.Dispatch: {"--idle-timeout=5s", "--input-timeout=10s"},
}

func TestSoak(t *testing.T) {
	options := stack.Options{Program: stack.HoldfastNoRace, Config: servers(t), Flags: shortLives, Shards: 2, Dispatchers: 2}
	stack.Each(t, options, func(t *testing.T, s *stack.Stack) {
		awaitFirstProbes(t, s)
		fresh := measure(t, s)
		site := newSite(t, s)
		var visitors sync.WaitGroup
		defer visitors.Wait()
		ctx, stop := context.WithTimeout(t.Context(), *duration)
		defer stop()
		for _, habit := range habits {
			visitors.Go(func() { habit.repeat(ctx, t, site) })
		}
		quarters := watch(t, s)
		visitors.Wait()
		wantFlat(t, s, quarters)
		wantAtRest(t, s, fresh)
	})
}

// awaitFirstProbes waits out the children that a dispatcher starts to list its servers.
func awaitFirstProbes(t *testing.T, s *stack.Stack) {
	t.Helper()
	for _, p := range s.Dispatchers {
		wait.Eventually(t, p.Name+" has started its probes", func() bool { return countChildren(t, p) > 1 })
	}
	awaitNoServers(t, s)
}

func servers(t *testing.T) stack.Config {
	t.Helper()
	shared := stack.Child(stack.EraStdio.Path(t), string(eraserver.Modern), os.DevNull)
	shared.Isolation = "shared"
	tasks := shared
	tasks.Tools = map[string]stack.Tool{"version": {Task: "always"}, "block": {Task: "always"}}
	return stack.NewConfig(t, stack.Servers{
		"child":  stack.Child(stack.NewFixture(t).Command(t)...),
		"asker":  stack.Child(stack.EraStdio.Path(t), string(eraserver.Legacy), os.DevNull),
		"shared": shared,
		"tasks":  tasks,
		"remote": stack.PortableHTTP(t, "remote"),
	})
}

// repeat keeps up the habit until ctx ends, and fails the test if it fell far behind.
func (h habit) repeat(ctx context.Context, t *testing.T, site *site) {
	pace := time.NewTicker(h.every)
	defer pace.Stop()
	var done, failed int
	for ctx.Err() == nil {
		v := &visit{TB: t, site: site, habit: h.name, number: done + failed}
		if v.run(h.visit) {
			done++
		} else {
			failed++
		}
		select {
		case <-pace.C:
		case <-ctx.Done():
		}
	}
	t.Logf("%s: %d done, %d failed", h.name, done, failed)
	if planned := int(*duration / h.every); done < planned/2 {
		t.Errorf("%s: only %d of %d were done, which is too little traffic to judge by", h.name, done, planned)
	}
}

// A visit is one turn of a habit. Its failure fails the test, but ends only the
// visit, so that the run still yields its figures.
type visit struct {
	testing.TB
	*site
	habit    string
	number   int
	cleanups []func()
}

func (v *visit) run(steps func(*visit)) (finished bool) {
	var running sync.WaitGroup
	running.Go(func() {
		steps(v)
		finished = true
	})
	running.Wait()
	for _, cleanup := range v.cleanups {
		cleanup()
	}
	return finished
}

func (v *visit) Cleanup(f func()) { v.cleanups = append(v.cleanups, f) }

func (v *visit) Fatal(args ...any) {
	v.Errorf("%s, visit %d: %s", v.habit, v.number, fmt.Sprint(args...))
	runtime.Goexit()
}

func (v *visit) Fatalf(format string, args ...any) { v.Fatal(fmt.Sprintf(format, args...)) }

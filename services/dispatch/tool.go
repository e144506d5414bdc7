package dispatch

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/holdfast-mcp/holdfast/internal/ratelimit"
	"github.com/holdfast-mcp/holdfast/internal/scope"
	"github.com/holdfast-mcp/holdfast/services/dispatch/internal/roster"
	"github.com/holdfast-mcp/holdfast/services/dispatch/internal/tasks"
)

// Tool is what is set for one of a Server's tools.
type Tool struct {
	Task TaskMode
	// AskFirst keeps a call's first round synchronous, so that only the retry
	// with the client's answers can become a task.
	AskFirst bool
	// Scopes are all needed, beside the Server's, to see or call the tool.
	Scopes []string
	// RateLimit, such as "60/m", is how often each user may call it on this dispatcher.
	RateLimit string
}

// TaskMode says when a call becomes a task, if its client declares the extension.
type TaskMode string

// The task modes.
const (
	// TaskAuto is the default: a call becomes a task after five seconds.
	TaskAuto   = TaskMode(tasks.Auto)
	TaskAlways = TaskMode(tasks.Always)
	// TaskRequired is TaskAlways, and refuses 2026-07-28 clients without the extension.
	TaskRequired = TaskMode(tasks.Required)
	TaskNever    = TaskMode(tasks.Never)
)

// accessRules returns none unless some tool is guarded. Then each tool has one, so
// that its settings keep it from the rule of a like name.
func accessRules(tools map[string]Tool) (rules []*roster.Rule, err error) {
	var guarded bool
	for _, name := range slices.Sorted(maps.Keys(tools)) {
		tool := tools[name]
		rate, err := ratelimit.ParseRate(cmp.Or(tool.RateLimit, ratelimit.Off))
		if err = cmp.Or(err, scope.Check(tool.Scopes...)); err != nil {
			return nil, fmt.Errorf("tool %q: %w", name, err)
		}
		rules = append(rules, &roster.Rule{Tool: name, Scopes: tool.Scopes, Rate: rate})
		guarded = guarded || len(tool.Scopes) > 0 || !rate.IsZero()
	}
	if !guarded {
		return nil, nil
	}
	return rules, nil
}

func taskPolicies(tools map[string]Tool) (map[string]tasks.Policy, error) {
	policies := make(map[string]tasks.Policy, len(tools))
	for name, tool := range tools {
		policies[name] = tasks.Policy{Mode: tasks.Mode(tool.Task), AskFirst: tool.AskFirst}
		if err := policies[name].Check(); err != nil {
			return nil, fmt.Errorf("tool %q: %w", name, err)
		}
	}
	return policies, nil
}

package dispatch

import (
	"fmt"

	"github.com/holdfast-mcp/holdfast/services/dispatch/internal/tasks"
)

// Tool is what is set for one of a Server's tools.
type Tool struct {
	Task TaskMode
	// AskFirst keeps a call's first round synchronous, so that only the retry
	// with the client's answers can become a task.
	AskFirst bool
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

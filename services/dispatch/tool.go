package dispatch

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/holdfast-mcp/holdfast/internal/ratelimit"
	"github.com/holdfast-mcp/holdfast/internal/scope"
	"github.com/holdfast-mcp/holdfast/internal/serverspec"
	"github.com/holdfast-mcp/holdfast/services/dispatch/internal/roster"
	"github.com/holdfast-mcp/holdfast/services/dispatch/internal/tasks"
)

// accessRules returns none unless some tool is guarded. Then each tool has one, so
// that its settings keep it from the rule of a like name.
func accessRules(tools map[string]serverspec.Tool) (rules []*roster.Rule, err error) {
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

func taskPolicies(tools map[string]serverspec.Tool) (map[string]tasks.Policy, error) {
	policies := make(map[string]tasks.Policy, len(tools))
	for name, tool := range tools {
		if tool.Task != "" && !tool.Task.Known() {
			return nil, fmt.Errorf("tool %q: task %q is not auto, always, required or never", name, tool.Task)
		}
		policies[name] = tasks.Policy{Mode: tool.Task, AskFirst: tool.AskFirst}
	}
	return policies, nil
}

package config

import (
	"maps"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/holdfast-mcp/holdfast/internal/ratelimit"
	"github.com/holdfast-mcp/holdfast/internal/scope"
)

func readScopes(v value) (scopes []string) {
	for _, item := range v.items() {
		before := len(v.found.errors)
		text := item.text()
		if err := scope.Check(text); err != nil && len(v.found.errors) == before {
			item.fail("%w", err)
		}
		scopes = append(scopes, text)
	}
	return scopes
}

func readRateLimit(v value) string {
	if _, err := ratelimit.ParseRate(v.node.Value); err != nil {
		v.fail("%w", err)
	}
	return v.node.Value
}

// warnOfPrefixedTools catches a slip that would leave a tool unguarded.
func (e *entry) warnOfPrefixedTools(v value) {
	for _, name := range slices.Sorted(maps.Keys(e.Tools)) {
		if own, prefixed := strings.CutPrefix(name, e.Prefix); prefixed && e.Prefix != "" {
			v.warn(`"tools" goes by the server's own names: write %q, not %q`, own, name)
		}
	}
}

// unknownKey warns of a key, or fails if it looks meant to guard something that
// would otherwise be open.
func unknownKey(v value, known []string) {
	suggestion := Suggest(v.name, known)
	if strings.Contains(suggestion, `"scopes"`) && v.node.Kind == yaml.SequenceNode {
		v.fail("unknown key%s", suggestion)
	} else {
		v.warn("unknown key, ignored%s", suggestion)
	}
}

package merge

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/holdfast-mcp/holdfast/internal/jsonrpc"
	"github.com/holdfast-mcp/holdfast/services/dispatch/internal/handshake"
	"github.com/holdfast-mcp/holdfast/services/dispatch/internal/roster"
)

// baseCapabilities are always offered: a session learns them once, and a server
// that has them may yet start or be added.
var baseCapabilities = jsonrpc.Value(`{"tools":{"listChanged":true},"prompts":{"listChanged":true},` +
	`"resources":{"listChanged":true,"subscribe":true},"completions":{},"logging":{}}`)

// Greeting returns the result of initialize, less its version, for a client that
// says hello to the server with the given info.
func Greeting(ctx context.Context, servers []*roster.Server, hello handshake.Hello, info jsonrpc.Value) jsonrpc.Object {
	capabilities := baseCapabilities
	var sections []string
	for i, greeting := range greetings(ctx, servers, hello) {
		capabilities = union(capabilities, greeting.Get("capabilities"))
		if text, _ := greeting.Text("instructions"); text != "" {
			sections = append(sections, "## "+servers[i].Name+"\n\n"+text)
		}
	}
	merged := jsonrpc.Object{}.With("capabilities", capabilities).With("serverInfo", info)
	if len(sections) > 0 {
		merged = merged.With("instructions", jsonrpc.Quote(strings.Join(sections, "\n\n")))
	}
	return merged
}

// greetings has an empty one for a server that is slow or down.
func greetings(ctx context.Context, servers []*roster.Server, hello handshake.Hello) []jsonrpc.Object {
	return gather(servers, func(server *roster.Server) jsonrpc.Object {
		greeting, _ := server.Catalog.PromptGreeting(ctx, hello)
		return greeting
	})
}

// union joins objects member by member. Of other values a stands, unless it declares nothing.
func union(a, b jsonrpc.Value) jsonrpc.Value {
	switch {
	case b == nil:
		return a
	case a == nil || a.Kind() == 'f' || a.Kind() == 'n':
		return b
	}
	var added map[string]jsonrpc.Value
	joined, err := jsonrpc.ParseObject(a)
	if err != nil || json.Unmarshal(b, &added) != nil {
		return a
	}
	for _, name := range slices.Sorted(maps.Keys(added)) {
		joined = joined.With(name, union(joined.Get(name), added[name]))
	}
	return joined.Encode()
}

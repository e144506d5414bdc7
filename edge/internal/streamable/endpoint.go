package streamable

import (
	"strings"
	"unicode/utf8"
)

// The paths of the transports. A server's name may follow MCPPath and SSEPath.
const (
	MCPPath     = "/mcp"
	SSEPath     = "/sse"
	MessagePath = "/message"
)

// maxPathBytes keeps a stranger's path from swelling records and log lines.
const maxPathBytes = 512

// Endpoint returns the endpoint that an unescaped path under base stands for,
// as dispatchers and session records know it: "/mcp" or "/mcp/NAME".
func Endpoint(path, base string) (endpoint string, ok bool) {
	rest, ok := strings.CutPrefix(strings.TrimSuffix(path, "/"), base)
	named := len(rest) > 1 && rest[0] == '/'
	if !ok || rest != "" && !named || len(path) > maxPathBytes || !utf8.ValidString(rest) {
		return "", false
	}
	return MCPPath + rest, true
}

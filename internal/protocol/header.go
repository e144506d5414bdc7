package protocol

import (
	"encoding/base64"
	"errors"
	"strings"
)

// The HTTP headers of the transport. They are in net/http's canonical case, which
// spares each lookup an allocation.
const (
	HeaderSession     = "Mcp-Session-Id"
	HeaderVersion     = "Mcp-Protocol-Version"
	HeaderLastEventID = "Last-Event-Id"
)

// The HTTP headers that mirror parts of a modern request's body.
const (
	HeaderMethod      = "Mcp-Method"
	HeaderName        = "Mcp-Name"
	HeaderParamPrefix = "Mcp-Param-"
)

const base64Prefix, base64Suffix = "=?base64?", "?="

// NameParam returns the parameter of a method that HeaderName mirrors, if any.
func NameParam(method string) (string, bool) {
	switch method {
	case "tools/call", "prompts/get":
		return "name", true
	case "resources/read":
		return "uri", true
	case "tasks/get", "tasks/update", "tasks/cancel":
		return "taskId", true
	default:
		return "", false
	}
}

// EncodeHeader returns text as the value of a name or parameter header.
func EncodeHeader(text string) string {
	if _, wrapped := unwrap(text); !wrapped && isPlain(text) && text == strings.TrimSpace(text) {
		return text
	}
	return base64Prefix + base64.StdEncoding.EncodeToString([]byte(text)) + base64Suffix
}

// DecodeHeader returns the text that a name or parameter header stands for.
func DecodeHeader(value string) (string, error) {
	if !isPlain(value) {
		return "", errors.New("text that is not printable ASCII must be sent as " + base64Prefix + "…" + base64Suffix)
	}
	encoded, wrapped := unwrap(value)
	if !wrapped {
		return value, nil
	}
	text, err := base64.StdEncoding.DecodeString(encoded)
	return string(text), err
}

func unwrap(value string) (encoded string, wrapped bool) {
	rest, prefixed := strings.CutPrefix(value, base64Prefix)
	encoded, suffixed := strings.CutSuffix(rest, base64Suffix)
	return encoded, prefixed && suffixed
}

func isPlain(text string) bool {
	return !strings.ContainsFunc(text, func(r rune) bool { return r != '\t' && (r < ' ' || r > '~') })
}

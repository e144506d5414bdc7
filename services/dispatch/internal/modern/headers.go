package modern

import (
	"bytes"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/holdfast-mcp/holdfast/internal/jsonrpc"
	"github.com/holdfast-mcp/holdfast/internal/protocol"
)

// A schema is as much of a JSON Schema as says which arguments go in headers.
type schema struct {
	Header     string                   `json:"x-mcp-header"`
	Properties map[string]jsonrpc.Value `json:"properties"`
}

// CheckHeaders refuses a tools/call unless its Mcp-Param-* headers, by the rest
// of their names in lower case, mirror the arguments that the tool marks.
func (r *Request) CheckHeaders(tool jsonrpc.Value, headers map[string]string) error {
	if !bytes.Contains(tool, []byte(`"x-mcp-header"`)) { // spares most tools a parse
		return nil
	}
	return checkHeaders(object(tool).Get("inputSchema"), r.params.Get("arguments"), headers)
}

func checkHeaders(definition, argument jsonrpc.Value, headers map[string]string) error {
	var s schema
	_ = json.Unmarshal(definition, &s) // what is unreadable marks nothing
	if s.Header != "" {
		return checkHeader(s.Header, argument, headers)
	}
	if len(s.Properties) == 0 {
		return nil
	}
	var members map[string]jsonrpc.Value
	if argument.Kind() == '{' {
		if err := json.Unmarshal(argument, &members, lenient); err != nil {
			return invalid(err)
		}
	}
	for name, property := range s.Properties {
		if err := checkHeaders(property, members[name], headers); err != nil {
			return err
		}
	}
	return nil
}

func checkHeader(name string, argument jsonrpc.Value, headers map[string]string) error {
	value, sent := headers[strings.ToLower(name)]
	name = protocol.HeaderParamPrefix + name
	text, err := protocol.DecodeHeader(value)
	switch absent := len(argument) == 0 || argument.Kind() == 'n'; {
	case absent && !sent:
		return nil
	case absent:
		return jsonrpc.Errorf(jsonrpc.CodeHeaderMismatch, "the header %s has no argument to match", name)
	case !sent:
		return jsonrpc.Errorf(jsonrpc.CodeHeaderMismatch, "the header %s is missing", name)
	case err != nil:
		return jsonrpc.Errorf(jsonrpc.CodeHeaderMismatch, "the header %s is malformed: %v", name, err)
	case !mirrors(text, argument):
		return jsonrpc.Errorf(jsonrpc.CodeHeaderMismatch, "the header %s does not match its argument", name)
	default:
		return nil
	}
}

func mirrors(header string, argument jsonrpc.Value) bool {
	if text, ok := jsonrpc.Unquote(argument); ok {
		return header == text
	}
	if argument.Kind() != '0' {
		return header == string(argument)
	}
	a, errA := strconv.ParseFloat(header, 64)
	b, errB := strconv.ParseFloat(string(argument), 64)
	// ParseFloat also reads forms, such as hexadecimal, that a proxy would not.
	return errA == nil && errB == nil && a == b && jsonrpc.Value(header).IsValid()
}

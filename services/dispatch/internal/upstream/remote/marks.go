package remote

import (
	"context"
	"net/http"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/net/http/httpguts"

	"github.com/holdfast-mcp/holdfast/internal/jsonrpc"
	"github.com/holdfast-mcp/holdfast/internal/protocol"
	"github.com/holdfast-mcp/holdfast/services/dispatch/internal/upstream"
)

const (
	methodCallTool = "tools/call"

	maxToolPages = 100
	maxMarkDepth = 16
	listTimeout  = 10 * time.Second
)

var lenient = jsontext.AllowInvalidUTF8(true)

// A mark is an argument that a tool wants mirrored in a header.
type mark struct {
	header string
	path   []string
}

// toolMarks has each tool's marks, once the tools have been listed.
type toolMarks struct {
	// turn is held to list them.
	turn   chan struct{}
	byTool atomic.Pointer[map[string][]mark]
}

// outdate forgets the marks if request depends on them, and reports whether it does.
func (t *toolMarks) outdate(request upstream.Outgoing) bool {
	if request.Message.Method != methodCallTool {
		return false
	}
	t.byTool.Store(nil)
	return true
}

// paramHeaders returns the Mcp-Param-* headers of a request.
func (s *stateless) paramHeaders(ctx context.Context, request upstream.Outgoing) http.Header {
	if request.Message.Method != methodCallTool {
		return nil
	}
	params, _ := request.Message.Params() // the server judges unreadable ones
	name, _ := params.Text("name")
	header := make(http.Header)
	for _, m := range s.marks(ctx, request)[name] {
		if text, ok := headerText(params.Get("arguments"), m.path); ok {
			header.Set(m.header, protocol.EncodeHeader(text))
		}
	}
	return header
}

func headerText(value jsonrpc.Value, path []string) (string, bool) {
	for _, name := range path {
		var members map[string]jsonrpc.Value
		_ = json.Unmarshal(value, &members, lenient) // what is no object has none
		value = members[name]
	}
	switch value.Kind() {
	case 't', 'f':
		return string(value), true
	case '0':
		number, err := strconv.ParseFloat(string(value), 64)
		return strconv.FormatFloat(number, 'f', -1, 64), err == nil
	default:
		return jsonrpc.Unquote(value)
	}
}

func (s *stateless) marks(ctx context.Context, call upstream.Outgoing) map[string][]mark {
	if known := s.tools.byTool.Load(); known != nil {
		return *known
	}
	select {
	case s.tools.turn <- struct{}{}:
		defer func() { <-s.tools.turn }()
	case <-ctx.Done():
		return nil
	}
	if known := s.tools.byTool.Load(); known != nil {
		return *known
	}
	byTool := s.listMarks(ctx, call)
	if ctx.Err() == nil {
		s.tools.byTool.Store(&byTool)
	}
	return byTool
}

// listMarks lists the tools in the name of a call's client. It returns what it
// could get, since the server refuses a call that lacks a header.
func (s *stateless) listMarks(ctx context.Context, call upstream.Outgoing) map[string][]mark {
	ctx, cancel := context.WithTimeout(ctx, listTimeout)
	defer cancel()
	callParams, _ := call.Message.Params() // the server judges unreadable ones
	meta, _ := callParams.Object("_meta")
	params := jsonrpc.Object{}.With("_meta", meta.Without("progressToken").Without(protocol.MetaLogLevel).Encode())
	byTool := make(map[string][]mark)
	for range maxToolPages {
		call.Message = jsonrpc.NewRequest(ownID(), "tools/list", params.Encode())
		response, err := s.post(ctx, call, nil)
		var page struct {
			Tools []struct {
				Name   string        `json:"name"`
				Schema jsonrpc.Value `json:"inputSchema"`
			} `json:"tools"`
			Next string `json:"nextCursor"`
		}
		if err != nil || json.Unmarshal(response.Result(), &page, lenient) != nil {
			break
		}
		for _, tool := range page.Tools {
			if marks := findMarks(tool.Schema, nil); len(marks) > 0 {
				byTool[tool.Name] = marks
			}
		}
		if page.Next == "" {
			break
		}
		params = params.With("cursor", jsonrpc.Quote(page.Next))
	}
	return byTool
}

func findMarks(definition jsonrpc.Value, path []string) (marks []mark) {
	var schema struct {
		Header     string                   `json:"x-mcp-header"`
		Properties map[string]jsonrpc.Value `json:"properties"`
	}
	if len(path) > maxMarkDepth || json.Unmarshal(definition, &schema, lenient) != nil {
		return nil
	}
	if httpguts.ValidHeaderFieldName(schema.Header) {
		marks = append(marks, mark{protocol.HeaderParamPrefix + schema.Header, path})
	}
	for name, property := range schema.Properties {
		marks = append(marks, findMarks(property, append(slices.Clip(path), name))...)
	}
	return marks
}

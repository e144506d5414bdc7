package modern

import (
	"errors"
	"slices"

	"github.com/go-json-experiment/json"

	"github.com/holdfast-mcp/holdfast/internal/jsonrpc"
	"github.com/holdfast-mcp/holdfast/internal/protocol"
	"github.com/holdfast-mcp/holdfast/services/dispatch/internal/listed"
	"github.com/holdfast-mcp/holdfast/services/dispatch/internal/tasks"
)

const inputRequired = "input_required"

// Earlier revisions have these codes, which a modern client must not be sent.
const (
	CodeResourceNotFound jsonrpc.Code = -32002
	codeURLElicitation   jsonrpc.Code = -32042
)

var cacheable = []string{protocol.MethodDiscover, listed.Tools, listed.Prompts, listed.Resources, listed.Templates, protocol.MethodReadResource}

// A Source is what a result comes from.
type Source struct {
	// Info names the server. If it is nil, the result's own stands.
	Info jsonrpc.Value
	// Personal says that the server may answer each caller differently, whether
	// or not it knows that it is one of many.
	Personal bool
}

// Result adds what a modern client requires of a method's result, where it is missing.
func (s Source) Result(method string, value jsonrpc.Value) jsonrpc.Value {
	result, err := jsonrpc.ParseObject(value)
	if err != nil {
		return value
	}
	kind, typed := result.Text("resultType")
	if !typed {
		result = result.With("resultType", jsonrpc.Quote("complete"))
	}
	if kind != inputRequired && slices.Contains(cacheable, method) {
		// A server that gives no hints has promised nothing.
		if ttl := result.Get("ttlMs"); ttl.Kind() != '0' || ttl[0] == '-' {
			result = result.With("ttlMs", jsonrpc.Value("0"))
		}
		if result.Get("cacheScope") == nil || s.Personal {
			result = result.With("cacheScope", jsonrpc.Quote("private"))
		}
	}
	if meta, err := result.Object("_meta"); err == nil && s.Info != nil {
		result = result.With("_meta", meta.With(protocol.MetaServerInfo, s.Info).Encode())
	}
	return result.Encode()
}

// Renumber returns the modern form of a request's error, or nil if it is the same.
func Renumber(request jsonrpc.Message, err error) *jsonrpc.Error {
	failure, ok := errors.AsType[*jsonrpc.Error](err)
	if ok && failure.Code == codeURLElicitation {
		return &jsonrpc.Error{Code: jsonrpc.CodeRefused, Message: failure.Message, Data: failure.Data}
	}
	if !ok || failure.Code != CodeResourceNotFound {
		return nil
	}
	renumbered := &jsonrpc.Error{Code: jsonrpc.CodeInvalidParams, Message: failure.Message, Data: failure.Data}
	if uri := object(request.RawParams()).Get("uri"); uri != nil && renumbered.Data == nil {
		renumbered.Data = jsonrpc.Object{}.With("uri", uri).Encode()
	}
	return renumbered
}

// Discovery returns the result of server/discover, given that of initialize.
func Discovery(greeting jsonrpc.Object) jsonrpc.Value {
	capabilities := object(greeting.Get("capabilities")).Without("tasks")
	extensions := object(capabilities.Get("extensions")).With(tasks.Extension, jsonrpc.Value("{}"))
	versions, _ := json.Marshal(protocol.Versions()) // strings always marshal
	result := jsonrpc.Object{}.
		With("supportedVersions", versions).
		With("capabilities", capabilities.With("extensions", extensions.Encode()).Encode())
	if instructions := greeting.Get("instructions"); instructions != nil {
		result = result.With("instructions", instructions)
	}
	return result.Encode()
}

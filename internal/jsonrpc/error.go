package jsonrpc

import (
	"fmt"
	"strconv"
)

// A Code is a JSON-RPC error code.
type Code int

// The codes of JSON-RPC itself, MCP's, and Holdfast's own. MCP allows no new code
// from -32000 to -32099, and wants none in the rest of JSON-RPC's reserved range.
const (
	CodeParse          Code = -32700
	CodeInvalidRequest Code = -32600
	CodeMethodNotFound Code = -32601
	CodeInvalidParams  Code = -32602
	CodeInternal       Code = -32603

	// These are MCP's, since 2026-07-28.
	CodeHeaderMismatch     Code = -32020
	CodeMissingCapability  Code = -32021
	CodeUnsupportedVersion Code = -32022

	// CodeRefused is for a request that was not run: its message says why.
	CodeRefused Code = -31000
	// CodeOutcomeUnknown is for a request that may or may not have been run.
	CodeOutcomeUnknown Code = -31010
)

// Error is the error member of a response.
type Error struct {
	Code    Code
	Message string
	// Data is optional.
	Data Value
}

// Errorf returns an Error without data.
func Errorf(code Code, format string, args ...any) *Error {
	return &Error{Code: code, Message: fmt.Sprintf(format, args...)}
}

// OutcomeUnknown is the answer to a call that was lost on its way, for a cause
// such as "its dispatcher was lost". Holdfast never repeats such a call.
func OutcomeUnknown(cause string) *Error {
	return Errorf(CodeOutcomeUnknown, "outcome unknown: %s; the call was not retried", cause)
}

func (e *Error) Error() string { return e.Message }

func (e *Error) encode() Value {
	object := Object{}.With("code", Value(strconv.Itoa(int(e.Code)))).With("message", Quote(e.Message))
	if e.Data != nil {
		object = object.With("data", e.Data)
	}
	return object.Encode()
}

func decodeError(value Value) *Error {
	object, err := ParseObject(value)
	if err != nil {
		return Errorf(CodeInternal, "unreadable error: %v", err)
	}
	code, err := strconv.Atoi(string(object.Get("code")))
	if err != nil {
		code = int(CodeInternal)
	}
	message, _ := object.Text("message")
	return &Error{Code: Code(code), Message: message, Data: object.Get("data")}
}

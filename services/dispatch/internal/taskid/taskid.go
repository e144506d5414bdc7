// Package taskid keeps the 2025-11-25 tasks of merged servers apart. Each server
// chooses its own ids, so on /mcp they get its prefix, as its tools' names do.
package taskid

import (
	"bytes"
	"strings"

	"github.com/holdfast-mcp/holdfast/internal/jsonrpc"
)

// The places, beside the tasks/ methods, where a message names a task.
const (
	MethodStatus = "notifications/tasks/status"
	MetaRelated  = "io.modelcontextprotocol/related-task"
)

// Prefix returns a server's message as a client is to get it.
func Prefix(prefix string, message jsonrpc.Message) jsonrpc.Message {
	if prefix == "" || strings.HasPrefix(message.Method, "tasks/") { // those are about the client's tasks
		return message
	}
	direct := message.Kind == jsonrpc.Response || message.Method == MethodStatus
	return rename(message, direct, func(id string) string { return prefix + id })
}

// Strip returns a client's message as the server is to get it.
func Strip(prefix string, message jsonrpc.Message) jsonrpc.Message {
	if prefix == "" {
		return message
	}
	return rename(message, strings.HasPrefix(message.Method, "tasks/"), func(id string) string { return strings.TrimPrefix(id, prefix) })
}

// rename changes the id of a message's related task and, if direct is set, that of
// the task which it is about.
func rename(message jsonrpc.Message, direct bool, change func(string) string) jsonrpc.Message {
	body, with := message.RawParams(), message.WithParams
	if message.Kind == jsonrpc.Response {
		body, with = message.Result(), message.WithResult
	}
	if !bytes.Contains(body, []byte(`"taskId"`)) { // spares most messages a parse
		return message
	}
	body = renameAt(body, change, "_meta", MetaRelated, "taskId")
	if direct {
		body = renameAt(renameAt(body, change, "taskId"), change, "task", "taskId")
	}
	return with(body)
}

func renameAt(value jsonrpc.Value, change func(string) string, path ...string) jsonrpc.Value {
	if len(path) == 0 {
		if id, ok := jsonrpc.Unquote(value); ok {
			return jsonrpc.Quote(change(id))
		}
		return value
	}
	object, err := jsonrpc.ParseObject(value)
	if err != nil || object.Get(path[0]) == nil {
		return value
	}
	return object.With(path[0], renameAt(object.Get(path[0]), change, path[1:]...)).Encode()
}

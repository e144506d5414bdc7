package methods

import (
	"bytes"
	"errors"
	"strconv"

	"github.com/holdfast-mcp/holdfast/internal/audit"
	"github.com/holdfast-mcp/holdfast/internal/jsonrpc"
	"github.com/holdfast-mcp/holdfast/internal/protocol"
	"github.com/holdfast-mcp/holdfast/services/dispatch/internal/client"
)

// audited has, for each method that leaves a record, the param that names its target.
var audited = map[string]string{
	protocol.MethodCallTool:     "name",
	protocol.MethodGetPrompt:    "name",
	protocol.MethodReadResource: "uri",
}

// checkRecordable refuses a call whose record might not name what the server runs.
func (t *Table) checkRecordable(call *client.Call) (err error) {
	if target, isAudited := audited[call.Request.Method]; isAudited && t.Audit != nil {
		_, err = textParam(call, target)
	}
	return err
}

// finish ends a call. Its record comes first, so that no answer goes out without one.
func (t *Table) finish(call *client.Call, response jsonrpc.Message, err error) {
	defer call.Finish(response, err)
	method := call.Request.Method
	target, isAudited := audited[method]
	// Nothing says what a method does that Holdfast only passes on.
	if _, known := requests[method]; t.Audit == nil || !isAudited && (known || call.Route() == nil) {
		return
	}
	record := audit.Record{
		Event:    audit.Call,
		Outcome:  outcome(call, response, err),
		User:     call.Caller.GetUser(),
		TokenID:  call.Caller.GetTokenId(),
		Session:  call.Client.Session,
		Endpoint: call.Client.Endpoint,
		Action:   method,
		Duration: call.Age(),
	}
	params, _ := call.Request.Params() // unreadable ones name nothing
	if isAudited {
		record.Target, _ = params.Text(target)
	}
	if t.AuditArguments {
		record.Arguments = bytes.ToValidUTF8(params.Get("arguments"), []byte("\uFFFD"))
	}
	t.Audit.Write(call.Context(), record)
}

// outcome holds nothing that a server wrote, which might repeat the arguments.
func outcome(call *client.Call, response jsonrpc.Message, err error) string {
	if err == nil {
		err = response.Err()
	} else if err = call.Cause(err); client.IsCancellation(err) {
		return "cancelled"
	}
	if err != nil {
		code := jsonrpc.CodeInternal
		if failure, ok := errors.AsType[*jsonrpc.Error](err); ok {
			code = failure.Code
		}
		return "error " + strconv.Itoa(int(code))
	}
	result, _ := jsonrpc.ParseObject(response.Result()) // an unreadable one reports nothing
	switch kind, _ := result.Text("resultType"); {
	case kind == "input_required":
		return kind
	case result.Get("isError").Kind() == 't':
		return "tool_error"
	default:
		return audit.OK
	}
}

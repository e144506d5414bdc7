package methods

import (
	"github.com/holdfast-mcp/holdfast/internal/jsonrpc"
	"github.com/holdfast-mcp/holdfast/services/dispatch/internal/client"
)

func paramsOf(call *client.Call) (jsonrpc.Object, error) {
	params, err := call.Request.Params()
	if err != nil {
		return params, jsonrpc.Errorf(jsonrpc.CodeInvalidParams, "%v", err)
	}
	return params, nil
}

func textParam(call *client.Call, name string) (string, error) {
	params, err := paramsOf(call)
	if err != nil {
		return "", err
	}
	return text(call, params, name)
}

func text(call *client.Call, holder jsonrpc.Object, name string) (string, error) {
	if holder.Get(name).Kind() != '"' {
		return "", jsonrpc.Errorf(jsonrpc.CodeInvalidParams, "%s needs a %q string", call.Request.Method, name)
	}
	value, err := holder.ExactText(name)
	if err != nil {
		return "", jsonrpc.Errorf(jsonrpc.CodeInvalidParams, "%v", err)
	}
	return value, nil
}

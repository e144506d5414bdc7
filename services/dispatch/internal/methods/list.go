package methods

import (
	"github.com/holdfast-mcp/holdfast/internal/jsonrpc"
	"github.com/holdfast-mcp/holdfast/internal/scope"
	"github.com/holdfast-mcp/holdfast/services/dispatch/internal/client"
	"github.com/holdfast-mcp/holdfast/services/dispatch/internal/listed"
	"github.com/holdfast-mcp/holdfast/services/dispatch/internal/merge"
	"github.com/holdfast-mcp/holdfast/services/dispatch/internal/pool"
	"github.com/holdfast-mcp/holdfast/services/dispatch/internal/roster"
)

func (*Table) list(call *client.Call, at roster.Endpoint) (response jsonrpc.Message, err error) {
	params, err := paramsOf(call)
	if err != nil {
		return jsonrpc.Message{}, err
	}
	plain := string(params.Without("cursor").Without("_meta").Encode()) == "{}"
	if at.Sole == nil {
		response, err = listMerged(call, at, params)
	} else {
		response, err = listSole(call, at, params, plain)
	}
	if err == nil && !response.IsError() && plain && call.Client.Session != "" {
		cursor, _ := params.Text("cursor")
		call.Client.Lists.Got(call.Request.Method, cursor == "", response.Result())
	}
	return response, err
}

func listMerged(call *client.Call, at roster.Endpoint, params jsonrpc.Object) (jsonrpc.Message, error) {
	if cursor, _ := params.Text("cursor"); cursor != "" {
		return jsonrpc.Message{}, unknown("cursor", cursor)
	}
	result := viewOf(call, at).List(call.Context(), call.Request.Method)
	return jsonrpc.NewResult(nil, result), call.Context().Err()
}

// listSole uses the catalogue unless the caller's own server could answer
// otherwise: it is running, or the request has params that are not plain.
func listSole(call *client.Call, at roster.Endpoint, params jsonrpc.Object, plain bool) (response jsonrpc.Message, err error) {
	server, link, err := route(call, at)
	switch {
	case err != nil:
	case !plain || link.Connected():
		response, err = link.Forward(call)
	default:
		response, err = server.Catalog.List(call, params.Get("cursor"))
	}
	if err != nil {
		return response, err
	}
	return filter(viewOf(call, at), server, call.Request.Method, response), nil
}

// filter takes what is hidden from the caller out of a page.
func filter(view merge.View, server *roster.Server, method string, page jsonrpc.Message) jsonrpc.Message {
	byItem := method == listed.Tools && server.Filtered() || (method == listed.Tools || method == listed.Tasks) && len(server.Rules) > 0
	if page.IsError() || !byItem && scope.Covers(view.Scopes, server.Scopes) {
		return page
	}
	return page.WithResult(listed.Filter(method, page.Result(), func(item listed.Item) bool { return view.Shows(server, method, item.Key) }))
}

func (t *Table) listTasks(call *client.Call, at roster.Endpoint) (jsonrpc.Message, error) {
	if at.Sole == nil {
		params, err := paramsOf(call)
		if err != nil {
			return jsonrpc.Message{}, err
		}
		return listMerged(call, at, params)
	}
	if at.Sole.Pool.Join(call.Client).Scope() == pool.Shared {
		return jsonrpc.Message{}, jsonrpc.Errorf(jsonrpc.CodeRefused, "tasks/list would show other users' tasks on a shared server")
	}
	response, err := t.forward(call, at)
	if err != nil {
		return response, err
	}
	return filter(viewOf(call, at), at.Sole, listed.Tasks, response), nil
}

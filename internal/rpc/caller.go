package rpc

import (
	"context"

	clusterv1 "github.com/holdfast-mcp/holdfast/gen/holdfast/cluster/v1"
)

type callerKey struct{}

// WithCaller names the MCP client in the envelope of every call made with ctx.
func WithCaller(ctx context.Context, caller *clusterv1.Caller) context.Context {
	return context.WithValue(ctx, callerKey{}, caller)
}

// CallerFrom returns the MCP client that a call is made for, or nil.
func CallerFrom(ctx context.Context) *clusterv1.Caller {
	caller, _ := ctx.Value(callerKey{}).(*clusterv1.Caller)
	return caller
}

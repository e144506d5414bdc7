package streamable

import (
	"context"
	"net/http"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/holdfast-mcp/holdfast/edge/internal/dispatchers"
	"github.com/holdfast-mcp/holdfast/edge/internal/refusal"
	dispatchv1 "github.com/holdfast-mcp/holdfast/gen/holdfast/dispatch/v1"
	"github.com/holdfast-mcp/holdfast/internal/fault"
	"github.com/holdfast-mcp/holdfast/internal/ident"
	"github.com/holdfast-mcp/holdfast/internal/jsonrpc"
	"github.com/holdfast-mcp/holdfast/internal/rpc"
	"github.com/holdfast-mcp/holdfast/internal/shard"
)

// route runs try on the dispatcher that serves the caller. While ctx lasts it
// looks again and repeats try, if that finds it unavailable or not the home.
func (x *exchange) route(ctx context.Context, try func(*dispatchers.Dispatcher) error) error {
	for backoff := (rpc.Backoff{}); ; {
		d, err := x.dispatcher(ctx)
		if err == nil {
			if err = try(d); worthRerouting(err) && x.session != nil {
				x.Shards.ForgetSession(x.handle)
			}
		}
		if !worthRerouting(err) || !backoff.Wait(ctx) {
			return refusal.FromService(refusal.DispatchUnavailable, err)
		}
	}
}

func (x *exchange) dispatcher(ctx context.Context) (*dispatchers.Dispatcher, error) {
	if x.session == nil {
		return x.Dispatchers.For(x.caller.GetUser(), nil)
	}
	latest, err := x.Shards.Session(ctx, x.handle, shard.Always)
	if err != nil {
		return nil, refusal.FromService(refusal.SessionUnavailable, err)
	}
	return x.Dispatchers.For(x.caller.GetUser(), latest)
}

func worthRerouting(err error) bool {
	return status.Code(err) == codes.Unavailable || fault.Is(err, fault.NotHome)
}

// deliver hands over a notification or a response.
func (x *exchange) deliver(ctx context.Context) error {
	ctx = rpc.WithCaller(ctx, x.caller)
	request := &dispatchv1.DeliverRequest{Session: string(x.handle), Endpoint: x.Endpoint, Message: x.body}
	var err error
	if x.message.Kind == jsonrpc.Response {
		err = x.deliverResponse(ctx, request)
	} else {
		err = x.route(ctx, func(d *dispatchers.Dispatcher) error {
			_, err := d.Deliver(ctx, request)
			return err
		})
	}
	if err == nil {
		x.w.WriteHeader(http.StatusAccepted)
	}
	return err
}

// deliverResponse drops a response whose dispatcher is gone: the request that it
// answers went with it, and there is nothing that the client could do.
func (x *exchange) deliverResponse(ctx context.Context, request *dispatchv1.DeliverRequest) error {
	id, _ := jsonrpc.Unquote(x.message.ID())
	asker, ok := ident.DispatcherOf(id)
	if !ok {
		return nil
	}
	_, err := rpc.Retry(ctx, func(ctx context.Context) (*dispatchv1.DeliverResponse, error) {
		if d := x.Dispatchers.Await(ctx, asker); d != nil {
			return d.Deliver(ctx, request)
		}
		return nil, nil
	})
	return refusal.FromService(refusal.DispatchUnavailable, err)
}

package streamable

import (
	"context"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/holdfast-mcp/holdfast/edge/internal/dispatchers"
	"github.com/holdfast-mcp/holdfast/edge/internal/refusal"
	"github.com/holdfast-mcp/holdfast/internal/fault"
	"github.com/holdfast-mcp/holdfast/internal/rpc"
	"github.com/holdfast-mcp/holdfast/internal/shard"
)

// route runs try on the dispatcher that serves the caller. While ctx lasts it
// looks again and repeats try, if that finds it unavailable or not the home.
// The dispatcher that issued a request's ticket is tried first.
func (x *exchange) route(ctx context.Context, try func(*dispatchers.Dispatcher) error) error {
	if x.modern != nil && x.modern.Issuer != "" {
		if issuer := x.Dispatchers.Live(x.modern.Issuer); issuer != nil {
			if err := try(issuer); !worthRerouting(err) {
				return refusal.FromService(refusal.DispatchUnavailable, err)
			}
		}
	}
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

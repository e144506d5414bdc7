package dispatch

import (
	"context"

	"github.com/holdfast-mcp/holdfast/internal/fault"
	"github.com/holdfast-mcp/holdfast/internal/ident"
	"github.com/holdfast-mcp/holdfast/internal/protocol"
	"github.com/holdfast-mcp/holdfast/internal/rpc"
	"github.com/holdfast-mcp/holdfast/services/dispatch/internal/client"
)

var errNoHandle = fault.New(fault.Invalid, "the session is not named by its handle")

// guest returns the sender of a message, who must depart. Its error is a fault.
func (s *Service) guest(ctx context.Context, session, endpoint string, version protocol.Version) (*client.Client, error) {
	if session != "" {
		return s.session(ctx, session)
	}
	if _, err := s.roster.Load().Endpoint(endpoint); err != nil {
		return nil, err
	}
	hello := s.own
	if version.IsLegacy() {
		hello.Version = version
	}
	return s.home.Visit(rpc.CallerFrom(ctx).GetUser(), hello, endpoint), nil
}

func (s *Service) session(ctx context.Context, session string) (*client.Client, error) {
	handle, ok := ident.ParseHandle(session)
	if !ok {
		return nil, errNoHandle
	}
	if s.draining.Load() {
		return nil, s.turnAway(ctx, session)
	}
	guest, err := s.home.Session(handle, rpc.CallerFrom(ctx).GetUser())
	if err == nil {
		held := rpc.CallerFrom(ctx).GetScopes()
		guest.AssumeScopes(held)
		s.methods.Review(s.working, guest, held)
	}
	return guest, err
}

package admin

import (
	"context"
	"log/slog"

	"google.golang.org/grpc"

	"github.com/holdfast-mcp/holdfast/edge/internal/dispatchers"
	"github.com/holdfast-mcp/holdfast/edge/internal/fleet"
	adminv1 "github.com/holdfast-mcp/holdfast/gen/holdfast/admin/v1"
	authv1 "github.com/holdfast-mcp/holdfast/gen/holdfast/auth/v1"
	"github.com/holdfast-mcp/holdfast/internal/authority"
	"github.com/holdfast-mcp/holdfast/internal/rpc"
	"github.com/holdfast-mcp/holdfast/internal/shard"
)

type service struct {
	adminv1.UnimplementedAdminServiceServer
	auth        *authority.Client
	shards      *shard.Router
	dispatchers *dispatchers.Pool
	edges       *fleet.Member
	mutualTLS   bool
	log         *slog.Logger
}

// askAuth waits for auth to be reachable, and then makes a call once.
func askAuth[Request, Response any](ctx context.Context, s *service, call func(context.Context, Request, ...grpc.CallOption) (Response, error), request Request) (Response, error) {
	waiting, cancel := context.WithTimeout(ctx, rpc.Patience)
	defer cancel()
	if _, err := rpc.Retry(waiting, func(context.Context) (struct{}, error) { return struct{}{}, s.auth.Ready() }); err != nil {
		var none Response
		return none, err
	}
	return call(ctx, request)
}

func (s *service) CreateToken(ctx context.Context, request *authv1.CreateTokenRequest) (*authv1.CreateTokenResponse, error) {
	return askAuth(ctx, s, s.auth.CreateToken, request)
}

func (s *service) ListTokens(ctx context.Context, request *authv1.ListTokensRequest) (*authv1.ListTokensResponse, error) {
	return askAuth(ctx, s, s.auth.ListTokens, request)
}

func (s *service) RevokeToken(ctx context.Context, request *authv1.RevokeTokenRequest) (*authv1.RevokeTokenResponse, error) {
	return askAuth(ctx, s, s.auth.RevokeToken, request)
}

func (s *service) RevokeUser(ctx context.Context, request *authv1.RevokeUserRequest) (*authv1.RevokeUserResponse, error) {
	return askAuth(ctx, s, s.auth.RevokeUser, request)
}

func (s *service) GetMode(ctx context.Context, request *authv1.GetModeRequest) (*authv1.GetModeResponse, error) {
	return askAuth(ctx, s, s.auth.GetMode, request)
}

func (s *service) SetMode(ctx context.Context, request *authv1.SetModeRequest) (*authv1.SetModeResponse, error) {
	return askAuth(ctx, s, s.auth.SetMode, request)
}

package server

import (
	"cmp"
	"context"

	"google.golang.org/protobuf/types/known/timestamppb"

	authv1 "github.com/holdfast-mcp/holdfast/gen/holdfast/auth/v1"
	clusterv1 "github.com/holdfast-mcp/holdfast/gen/holdfast/cluster/v1"
	"github.com/holdfast-mcp/holdfast/internal/fault"
)

// ListIssuers implements AuthService.
func (s *Server) ListIssuers(context.Context, *authv1.ListIssuersRequest) (*authv1.ListIssuersResponse, error) {
	return &authv1.ListIssuersResponse{Issuers: s.issuers.URLs()}, nil
}

// verifyJWT is VerifyToken for an identity provider's token.
func (s *Server) verifyJWT(ctx context.Context, bearer string) (*authv1.VerifyTokenResponse, error) {
	identity, err := s.issuers.Verify(ctx, bearer)
	if err != nil {
		return nil, err
	}
	if err := cmp.Or(checkSubject(identity.Subject), checkScopes(identity.Scopes)); err != nil {
		return nil, fault.New(fault.TokenUnknown, "the JWT cannot be used here: %s", fault.Message(err))
	}
	token, err := s.admitJWT(ctx, bearer, &authv1.Token{
		User:      &clusterv1.User{Issuer: identity.Issuer, Subject: identity.Subject},
		Scopes:    identity.Scopes,
		ExpiresAt: timestamppb.New(identity.ExpiresAt),
		ClientId:  identity.ClientID,
		Audiences: identity.Audiences,
	}, identity.IssuedAt)
	if err != nil {
		return nil, err
	}
	return s.verdict(ctx, token)
}

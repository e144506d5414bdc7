package server

import (
	"cmp"
	"context"
	"errors"
	"net/url"
	"slices"
	"strings"

	"google.golang.org/protobuf/types/known/timestamppb"

	authv1 "github.com/holdfast-mcp/holdfast/gen/holdfast/auth/v1"
	clusterv1 "github.com/holdfast-mcp/holdfast/gen/holdfast/cluster/v1"
	"github.com/holdfast-mcp/holdfast/internal/fault"
	"github.com/holdfast-mcp/holdfast/services/auth/internal/state"
)

// ListIssuers implements AuthService.
func (s *Server) ListIssuers(context.Context, *authv1.ListIssuersRequest) (*authv1.ListIssuersResponse, error) {
	return &authv1.ListIssuersResponse{Issuers: s.config.Issuers.URLs()}, nil
}

// verifyJWT is VerifyToken for an identity provider's token.
func (s *Server) verifyJWT(ctx context.Context, bearer, host string) (*authv1.VerifyTokenResponse, error) {
	identity, err := s.config.Issuers.Verify(ctx, bearer)
	if err != nil {
		return nil, err
	}
	// The edge checks the whole URL. This keeps other services' users out of the file.
	if host != "" && len(identity.Audiences) > 0 && !namesHost(identity.Audiences, host) {
		return nil, fault.New(fault.TokenUnknown, "the JWT's audience %.128q is not a URL of this server, %s", identity.Audiences[0], host)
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

func namesHost(audiences []string, host string) bool {
	return slices.ContainsFunc(audiences, func(audience string) bool {
		u, err := url.Parse(audience)
		return err == nil && strings.EqualFold(u.Hostname(), host)
	})
}

// revokeJWT records a JWT that was never used, so that there is something to revoke.
func (s *Server) revokeJWT(ctx context.Context, bearer string) (*authv1.RevokeTokenResponse, error) {
	id := jwtID(bearer)
	if _, err := s.token(id); errors.Is(err, state.ErrUnknown) {
		switch _, err := s.verifyJWT(ctx, bearer, ""); {
		case fault.Is(err, fault.TokenExpired), fault.Is(err, fault.TokenRevoked): // it has ended already
			return &authv1.RevokeTokenResponse{Id: id}, nil
		case err != nil:
			return nil, err
		}
	}
	return s.revoke(ctx, id, revokedByID)
}

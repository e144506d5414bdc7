package server

import (
	"context"
	"encoding/base64"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	authv1 "github.com/holdfast-mcp/holdfast/gen/holdfast/auth/v1"
	"github.com/holdfast-mcp/holdfast/internal/ident"
	"github.com/holdfast-mcp/holdfast/services/auth/internal/state"
)

// admitJWT records a verified JWT at its first use, and returns what it claims with
// its id and kind. It refuses one that is revoked, or was issued before its user was.
func (s *Server) admitJWT(ctx context.Context, bearer string, claimed *authv1.Token, issuedAt time.Time) (*authv1.Token, error) {
	token, spelling := proto.CloneOf(claimed), ident.TokenID(bearer)
	token.Id, token.Kind, token.CreatedAt = jwtID(bearer), authv1.TokenKind_TOKEN_KIND_JWT, timestamppb.Now()
	stored, _ := s.token(token.GetId()) // the command meets any failure again
	recorded := stored.GetToken()
	if recorded.GetRevokedAt() != nil {
		return nil, state.ErrRevoked
	}
	if state.Credential(stored, spelling) == nil {
		command := &authv1.AdmitCommand{Token: token, CredentialId: spelling, IssuedAt: timestamppb.New(issuedAt)}
		result, err := s.store.Apply(ctx, &authv1.Command{Kind: &authv1.Command_Admit{Admit: command}})
		if err != nil {
			return nil, err
		}
		recorded = result.Token
	}
	// Not the record itself: what a JWT is good for follows the settings of today.
	token.CreatedAt, token.LastUsedAt, token.Sessions = recorded.GetCreatedAt(), recorded.GetLastUsedAt(), recorded.GetSessions()
	return token, nil
}

// jwtID names a JWT by the bytes that were signed. Their base64, like the
// signature, can be respelled without the key.
func jwtID(bearer string) string {
	header, rest, _ := strings.Cut(bearer, ".")
	claims, _, _ := strings.Cut(rest, ".")
	return ident.TokenID(respell(header) + "." + respell(claims))
}

// respell returns the usual spelling of a part of a JWT.
func respell(part string) string {
	decoded, err := base64.RawURLEncoding.DecodeString(strings.TrimRight(part, "="))
	if err != nil {
		return part
	}
	return base64.RawURLEncoding.EncodeToString(decoded)
}

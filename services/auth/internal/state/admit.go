package state

import (
	"errors"

	"go.etcd.io/bbolt"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	authv1 "github.com/holdfast-mcp/holdfast/gen/holdfast/auth/v1"
	clusterv1 "github.com/holdfast-mcp/holdfast/gen/holdfast/cluster/v1"
	"github.com/holdfast-mcp/holdfast/internal/fault"
	"github.com/holdfast-mcp/holdfast/internal/ident"
	"github.com/holdfast-mcp/holdfast/internal/store"
)

// maxSpellings bounds the signatures under which one JWT is accepted. Whoever holds
// a JWT can respell its signature, and a revoke has to name every spelling to the edges.
const maxSpellings = 8

func admit(tx *bbolt.Tx, command *authv1.AdmitCommand) (*authv1.Token, error) {
	stored, err := getToken(tx, command.GetToken().GetId())
	if errors.Is(err, ErrUnknown) {
		stored, err = &authv1.StoredToken{Token: proto.CloneOf(command.GetToken())}, checkCutoffs(tx, command)
	}
	switch {
	case err != nil:
		return nil, err
	case stored.GetToken().GetRevokedAt() != nil:
		return nil, ErrRevoked
	case Credential(stored, command.GetCredentialId()) != nil:
		return stored.GetToken(), nil
	case len(stored.GetCredentials()) >= maxSpellings:
		return nil, fault.New(fault.TokenUnknown, "the token has come with more than %d different signatures", maxSpellings)
	}
	credential := &authv1.Credential{Id: command.GetCredentialId()}
	return stored.GetToken(), errors.Join(addCredential(tx, stored, credential), putToken(tx, stored))
}

// checkCutoffs refuses a JWT that was issued before its user was revoked.
func checkCutoffs(tx *bbolt.Tx, command *authv1.AdmitCommand) error {
	user := command.GetToken().GetUser()
	for _, revoked := range []*clusterv1.User{user, atAnyIssuer(user)} {
		cutoff := new(timestamppb.Timestamp)
		found, err := store.Get(tx.Bucket(cutoffsBucket), []byte(ident.UserKey(revoked)), cutoff)
		if err != nil {
			return err
		}
		if found && !command.GetIssuedAt().AsTime().After(cutoff.AsTime()) {
			return ErrRevoked
		}
	}
	return nil
}

package state

import (
	"go.etcd.io/bbolt"

	authv1 "github.com/holdfast-mcp/holdfast/gen/holdfast/auth/v1"
	"github.com/holdfast-mcp/holdfast/internal/fault"
	"github.com/holdfast-mcp/holdfast/internal/ident"
	"github.com/holdfast-mcp/holdfast/internal/store"
)

// The refusals of a token. They never repeat what the caller sent.
var (
	ErrUnknown = fault.New(fault.TokenUnknown, "the token is not known")
	ErrRevoked = fault.New(fault.TokenRevoked, "the token has been revoked")
)

// Token returns a token's record with its count of sessions, or [ErrUnknown].
func Token(tx *bbolt.Tx, id string) (*authv1.StoredToken, error) {
	stored, err := getToken(tx, id)
	if err != nil {
		return nil, err
	}
	stored.Token.Sessions = sessionCount(tx, id)
	return stored, nil
}

// Tokens returns up to limit tokens in order of id, starting at from, and the id
// at which the next page starts, if there is one.
func Tokens(tx *bbolt.Tx, from string, limit int) (page []*authv1.Token, next string, err error) {
	cursor := tx.Bucket(tokensBucket).Cursor()
	id, _ := cursor.Seek([]byte(from))
	for ; id != nil && len(page) < limit; id, _ = cursor.Next() {
		stored, err := Token(tx, string(id))
		if err != nil {
			return nil, "", err
		}
		page = append(page, stored.GetToken())
	}
	return page, string(id), nil
}

func getToken(tx *bbolt.Tx, id string) (*authv1.StoredToken, error) {
	stored := new(authv1.StoredToken)
	found, err := store.Get(tx.Bucket(tokensBucket), []byte(id), stored)
	if !found {
		return nil, ErrUnknown
	}
	return stored, err
}

func putToken(tx *bbolt.Tx, stored *authv1.StoredToken) error {
	return store.Put(tx.Bucket(tokensBucket), []byte(stored.GetToken().GetId()), stored)
}

func addToken(tx *bbolt.Tx, stored *authv1.StoredToken) error {
	if tx.Bucket(tokensBucket).Get([]byte(stored.GetToken().GetId())) != nil {
		return fault.New(fault.Conflict, "a token with that id exists")
	}
	return putToken(tx, stored)
}

func noteUse(tx *bbolt.Tx, command *authv1.NoteUseCommand) error {
	stored, err := getToken(tx, command.GetTokenId())
	if err != nil || !command.GetAt().AsTime().After(stored.GetToken().GetLastUsedAt().AsTime()) {
		return err
	}
	stored.Token.LastUsedAt = command.GetAt()
	return putToken(tx, stored)
}

// revoke leaves the sessions in the index until they are dropped, so a repeat
// finds those that remain.
func revoke(tx *bbolt.Tx, command *authv1.RevokeCommand) ([]ident.Handle, error) {
	stored, err := getToken(tx, command.GetTokenId())
	if err != nil {
		return nil, err
	}
	var drops []ident.Handle
	for entry := range Sessions(tx, command.GetTokenId()) {
		drops = append(drops, entry.Session)
	}
	if stored.GetToken().GetRevokedAt() != nil {
		return drops, nil
	}
	for _, session := range drops {
		if err := tx.Bucket(dropsBucket).Put([]byte(session), []byte{}); err != nil {
			return nil, err
		}
	}
	stored.Token.RevokedAt = command.GetAt()
	return drops, putToken(tx, stored)
}

// PendingDrops returns the sessions of revoked tokens that may still exist.
func PendingDrops(tx *bbolt.Tx) ([]ident.Handle, error) {
	var drops []ident.Handle
	err := tx.Bucket(dropsBucket).ForEach(func(session, _ []byte) error {
		drops = append(drops, ident.Handle(session))
		return nil
	})
	return drops, err
}

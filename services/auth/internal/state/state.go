// Package state is auth's state machine: the layout of its file, the commands
// that change it and the queries that read it. It reads no clock and no
// randomness, and makes no calls.
package state

import (
	"errors"

	"go.etcd.io/bbolt"

	authv1 "github.com/holdfast-mcp/holdfast/gen/holdfast/auth/v1"
	clusterv1 "github.com/holdfast-mcp/holdfast/gen/holdfast/cluster/v1"
	"github.com/holdfast-mcp/holdfast/internal/ident"
	"github.com/holdfast-mcp/holdfast/internal/store"
)

var (
	tokensBucket     = []byte("tokens")     // token id → StoredToken
	byTokenBucket    = []byte("by-token")   // token id, "/", last activity, handle → nothing
	bySessionBucket  = []byte("by-session") // handle, token id → last activity
	countsBucket     = []byte("counts")     // token id, "/" → number of sessions
	dropsBucket      = []byte("drops")      // handle → nothing
	disksBucket      = []byte("disks")      // shard name → disk id
	singletonsBucket = []byte("singletons")

	modeKey     = []byte("mode")      // StoredMode
	shardMapKey = []byte("shard-map") // ShardMap
)

// Store is auth's open file.
type Store = store.Store[*authv1.Command, Result]

// Result is what a command has to report.
type Result struct {
	// Drops are the sessions of a revoked token that have yet to be dropped.
	Drops []ident.Handle
	// Map is the shard map after a join.
	Map *clusterv1.ShardMap
}

// Open opens or creates auth's file.
func Open(path string) (*Store, error) {
	return store.Open(path, store.Format{
		Kind:    "auth",
		Version: 1,
		Buckets: [][]byte{tokensBucket, byTokenBucket, bySessionBucket, countsBucket, dropsBucket, disksBucket, singletonsBucket},
	}, apply)
}

func apply(tx *bbolt.Tx, command *authv1.Command) (result Result, err error) {
	switch kind := command.GetKind().(type) {
	case *authv1.Command_AddToken:
		err = addToken(tx, kind.AddToken)
	case *authv1.Command_NoteUse:
		err = noteUse(tx, kind.NoteUse)
	case *authv1.Command_Revoke:
		result.Drops, err = revoke(tx, kind.Revoke)
	case *authv1.Command_Index:
		err = index(tx, kind.Index)
	case *authv1.Command_NoteActivity:
		err = noteActivity(tx, kind.NoteActivity)
	case *authv1.Command_Unindex:
		err = unindex(tx, kind.Unindex.GetSessions()...)
	case *authv1.Command_SetMode:
		err = store.Put(tx.Bucket(singletonsBucket), modeKey, kind.SetMode)
	case *authv1.Command_Join:
		result.Map, err = join(tx, kind.Join)
	default:
		err = errors.New("the command is of an unknown kind")
	}
	return result, err
}

// Mode returns the switch, which is on until it has been set.
func Mode(tx *bbolt.Tx) (*authv1.StoredMode, error) {
	stored := &authv1.StoredMode{Mode: authv1.Mode_MODE_ON}
	_, err := store.Get(tx.Bucket(singletonsBucket), modeKey, stored)
	return stored, err
}

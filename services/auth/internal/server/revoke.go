package server

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/types/known/timestamppb"

	authv1 "github.com/holdfast-mcp/holdfast/gen/holdfast/auth/v1"
	clusterv1 "github.com/holdfast-mcp/holdfast/gen/holdfast/cluster/v1"
	sessionv1 "github.com/holdfast-mcp/holdfast/gen/holdfast/session/v1"
	"github.com/holdfast-mcp/holdfast/internal/audit"
	"github.com/holdfast-mcp/holdfast/internal/fault"
	"github.com/holdfast-mcp/holdfast/internal/ident"
	"github.com/holdfast-mcp/holdfast/internal/lease"
	"github.com/holdfast-mcp/holdfast/internal/shard"
	"github.com/holdfast-mcp/holdfast/services/auth/internal/issuers"
	"github.com/holdfast-mcp/holdfast/services/auth/internal/state"
)

const (
	// shardPatience lets a live shard wait out the lease of a holder that has died.
	shardPatience = lease.Duration + time.Second
	// dropsPerShard is how many drops one shard is sent at once, to commit together.
	dropsPerShard   = 128
	retryDropsEvery = 500 * time.Millisecond
	// keysPerWithdrawal keeps one message far below what gRPC carries.
	keysPerWithdrawal = 32768
)

// RevokeToken implements AuthService.
func (s *Server) RevokeToken(ctx context.Context, request *authv1.RevokeTokenRequest) (*authv1.RevokeTokenResponse, error) {
	given := request.GetId()
	if issuers.IsJWT(given) {
		return s.revokeJWT(ctx, given)
	}
	return s.revoke(ctx, ident.ResolveTokenID(cmp.Or(stemOf(given), given)), revokedByID)
}

func (s *Server) revoke(ctx context.Context, id, action string) (*authv1.RevokeTokenResponse, error) {
	command := &authv1.RevokeCommand{TokenId: id, At: timestamppb.Now()}
	result, err := s.store.Apply(ctx, &authv1.Command{Kind: &authv1.Command_Revoke{Revoke: command}})
	if err != nil {
		return nil, err
	}
	response, err := s.enforce(ctx, result.Revocation, action)
	if err != nil {
		return nil, err
	}
	response.Id = id
	return response, nil
}

// RevokeUser implements AuthService.
func (s *Server) RevokeUser(ctx context.Context, request *authv1.RevokeUserRequest) (*authv1.RevokeUserResponse, error) {
	user := &clusterv1.User{Issuer: request.GetIssuer(), Subject: request.GetSubject()}
	if err := checkSubject(user.GetSubject()); err != nil {
		return nil, err
	}
	if len(user.GetIssuer()) > maxURLBytes {
		return nil, fault.New(fault.Invalid, "the issuer is longer than %d bytes", maxURLBytes)
	}
	command := &authv1.RevokeUserCommand{Subject: user.GetSubject(), Issuer: user.GetIssuer(), At: timestamppb.Now()}
	result, err := s.store.Apply(ctx, &authv1.Command{Kind: &authv1.Command_RevokeUser{RevokeUser: command}})
	if err != nil {
		return nil, err
	}
	if len(result.Revoked) == 0 { // the JWTs that were never seen here have ended all the same
		s.record(ctx, audit.Revoke, revokedWithUser, &authv1.Token{User: user})
	}
	sessions, err := s.enforce(ctx, result.Revocation, revokedWithUser)
	if err != nil {
		return nil, err
	}
	return &authv1.RevokeUserResponse{
		RevokedTokens:   uint32(len(result.Revoked)),
		DroppedSessions: sessions.GetDroppedSessions(),
		PendingSessions: sessions.GetPendingSessions(),
	}, nil
}

// enforce carries a committed revocation to the lease holders and the shards.
func (s *Server) enforce(ctx context.Context, revocation state.Revocation, action string) (*authv1.RevokeTokenResponse, error) {
	for _, token := range revocation.Revoked {
		s.config.Log.Info("token revoked", "token_id", token.GetId(), "sessions", token.GetSessions(), "action", action)
		s.record(ctx, audit.Revoke, action, token)
	}
	// On a repeat too: the first call may not have waited to the end. A caller that
	// leaves must not keep the later keys from being announced.
	for keys := range slices.Chunk(revocation.Keys, keysPerWithdrawal) {
		if err := s.grantor.Withdraw(context.WithoutCancel(ctx), keys...); err != nil {
			return nil, err
		}
	}
	dropped, _ := s.drop(ctx, revocation.Drops) // RetryDrops reports a failure that lasts
	return &authv1.RevokeTokenResponse{DroppedSessions: uint32(dropped), PendingSessions: uint32(len(revocation.Drops) - dropped)}, nil
}

// RetryDrops works off the pending drops until ctx ends.
func (s *Server) RetryDrops(ctx context.Context) {
	var failing bool
	for {
		pending, err := read(s.store, state.PendingDrops)
		if err == nil {
			_, err = s.drop(ctx, pending)
		}
		switch {
		case ctx.Err() != nil:
			return
		case err != nil && !failing:
			s.config.Log.Warn("sessions of revoked tokens are waiting to be dropped", "cause", fault.Message(err))
		case err == nil && failing:
			s.config.Log.Info("the waiting sessions of revoked tokens have been dropped")
		}
		failing = err != nil
		select {
		case <-time.After(retryDropsEvery):
		case <-ctx.Done():
			return
		}
	}
}

// drop deletes sessions, each shard's apart from the others'. It returns how many
// are gone, and one of the failures if there were any.
func (s *Server) drop(ctx context.Context, sessions []ident.Handle) (int, error) {
	byShard := make(map[string][]ident.Handle)
	for _, session := range sessions {
		name := s.ownerName(session)
		byShard[name] = append(byShard[name], session)
	}
	var mu sync.Mutex
	var total int
	var shards errgroup.Group
	for _, sessions := range byShard {
		shards.Go(func() error {
			dropped, failure := s.deleteFromShard(ctx, sessions)
			mu.Lock()
			total += len(dropped)
			mu.Unlock()
			if err := s.unindex(context.WithoutCancel(ctx), dropped); err != nil {
				return err
			}
			return failure
		})
	}
	err := shards.Wait()
	return total, err
}

// deleteFromShard goes on for as long as the shard answers, and leaves the rest
// once a call has run out of patience.
func (s *Server) deleteFromShard(ctx context.Context, sessions []ident.Handle) (deleted []string, err error) {
	answering, giveUp := context.WithCancel(ctx)
	defer giveUp()
	var mu sync.Mutex
	var calls errgroup.Group
	calls.SetLimit(dropsPerShard)
	for _, session := range sessions {
		calls.Go(func() error {
			if answering.Err() != nil {
				return ctx.Err()
			}
			deadline := time.Now().Add(shardPatience)
			if err := s.deleteSession(answering, session, deadline); err != nil {
				if !time.Now().Before(deadline) {
					giveUp()
				}
				return err
			}
			mu.Lock()
			defer mu.Unlock()
			deleted = append(deleted, string(session))
			return nil
		})
	}
	err = calls.Wait()
	return deleted, err
}

func (s *Server) deleteSession(ctx context.Context, session ident.Handle, deadline time.Time) error {
	ctx, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	_, err := shard.Call(ctx, s.router, session, func(ctx context.Context, owner *shard.Shard) (*sessionv1.DeleteSessionResponse, error) {
		return owner.DeleteSession(ctx, &sessionv1.DeleteSessionRequest{Session: string(session)})
	})
	return err
}

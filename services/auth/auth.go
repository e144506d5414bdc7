// Package auth is the auth role. It keeps tokens, the index from a token to its
// sessions, and what the whole cluster must agree on: its id, its shards and the
// session switch.
package auth

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"path/filepath"
	"time"

	"google.golang.org/grpc"

	authv1 "github.com/holdfast-mcp/holdfast/gen/holdfast/auth/v1"
	backupv1 "github.com/holdfast-mcp/holdfast/gen/holdfast/backup/v1"
	clusterv1 "github.com/holdfast-mcp/holdfast/gen/holdfast/cluster/v1"
	"github.com/holdfast-mcp/holdfast/internal/audit"
	"github.com/holdfast-mcp/holdfast/internal/rpc"
	"github.com/holdfast-mcp/holdfast/services/auth/internal/issuers"
	"github.com/holdfast-mcp/holdfast/services/auth/internal/server"
)

const (
	defaultMaxSessionsPerToken = 10_000
	defaultMaxGrantsPerUser    = 100
	defaultMaxUnusedClients    = 10_000
	defaultAccessTokenTTL      = time.Hour
	defaultRefreshGrace        = 30 * time.Second
)

// Config configures a Service.
type Config struct {
	// Dir is the folder that holds auth.db.
	Dir string
	// Shards founds the shard map if the first shard to join brings no list of its
	// own. Auth reaches the shards that it names at these addresses.
	Shards []*clusterv1.Shard
	// Dialer connects to the shards.
	Dialer rpc.Dialer
	// MaxSessionsPerToken is 10,000 if zero. At the cap the token's longest idle
	// session makes room for a new one.
	MaxSessionsPerToken int
	// MaxGrantsPerUser is 100 if zero. At the cap the user's longest unused grant
	// is revoked.
	MaxGrantsPerUser int
	// MaxUnusedClients caps the clients that registered themselves and never had a
	// grant. It is 10,000 if zero. At the cap the oldest makes room.
	MaxUnusedClients int
	// AccessTokenTTL is how long a grant's access token lasts: an hour if zero.
	AccessTokenTTL time.Duration
	// RefreshGrace is how long a spent refresh token is still honoured, for clients
	// that refresh in parallel: 30 seconds if zero.
	RefreshGrace time.Duration
	// OIDCIssuers are the identity providers whose JWTs are accepted.
	OIDCIssuers []string
	// OIDCAudiences are those of which a JWT must name one. If there are none, it
	// must name the URL of the edge that it is sent to.
	OIDCAudiences []string
	// Audit, if set, gets a line of JSON for each token that is issued or revoked.
	Audit io.Writer
	// Log is slog's default if nil.
	Log *slog.Logger
}

// A Service is a running auth role.
type Service struct {
	server *server.Server
}

// New opens auth's file. The caller must Close the Service.
func New(config Config) (*Service, error) {
	if config.MaxSessionsPerToken < 0 {
		return nil, fmt.Errorf("the limit on sessions a token is %d, and must not be negative", config.MaxSessionsPerToken)
	}
	if min(config.MaxGrantsPerUser, config.MaxUnusedClients) < 0 || min(config.AccessTokenTTL, config.RefreshGrace) < 0 {
		return nil, errors.New("the limits on grants and clients, the access token's life and the refresh grace must not be negative")
	}
	s, err := server.Open(server.Config{
		Path:                filepath.Join(config.Dir, "auth.db"),
		Shards:              config.Shards,
		Dialer:              config.Dialer,
		MaxSessionsPerToken: cmp.Or(config.MaxSessionsPerToken, defaultMaxSessionsPerToken),
		MaxGrantsPerUser:    cmp.Or(config.MaxGrantsPerUser, defaultMaxGrantsPerUser),
		MaxUnusedClients:    cmp.Or(config.MaxUnusedClients, defaultMaxUnusedClients),
		AccessTokenTTL:      cmp.Or(config.AccessTokenTTL, defaultAccessTokenTTL),
		RefreshGrace:        cmp.Or(config.RefreshGrace, defaultRefreshGrace),
		Audit:               audit.NewTrail(config.Audit),
		Issuers:             issuers.Config{URLs: config.OIDCIssuers, Audiences: config.OIDCAudiences},
		Log:                 cmp.Or(config.Log, slog.Default()),
	})
	if err != nil {
		return nil, err
	}
	return &Service{server: s}, nil
}

// Register adds AuthService and OAuthService to a gRPC server.
func (s *Service) Register(registrar grpc.ServiceRegistrar) {
	authv1.RegisterAuthServiceServer(registrar, s.server)
	authv1.RegisterOAuthServiceServer(registrar, s.server)
	backupv1.RegisterAuthBackupServiceServer(registrar, s.server.Backups())
}

// Run drops the remaining sessions of revoked tokens, deletes stale records and
// moves slots between shards, until ctx ends.
func (s *Service) Run(ctx context.Context) error {
	s.server.Run(ctx)
	return nil
}

// Ready says why the Service cannot answer, or returns nil. It does not depend on
// the shards, which need auth in order to start.
func (s *Service) Ready() error { return s.server.Ready() }

// Close commits what is queued, and closes the file and the connections.
func (s *Service) Close() error { return s.server.Close() }

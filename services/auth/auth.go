// Package auth is the auth role. It keeps tokens, the index from a token to its
// sessions, and what the whole cluster must agree on: its id, its shards and the
// session switch.
package auth

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"log/slog"
	"path/filepath"

	"google.golang.org/grpc"

	authv1 "github.com/holdfast-mcp/holdfast/gen/holdfast/auth/v1"
	backupv1 "github.com/holdfast-mcp/holdfast/gen/holdfast/backup/v1"
	clusterv1 "github.com/holdfast-mcp/holdfast/gen/holdfast/cluster/v1"
	"github.com/holdfast-mcp/holdfast/internal/rpc"
	"github.com/holdfast-mcp/holdfast/services/auth/internal/server"
)

const defaultMaxSessionsPerToken = 10_000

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
	s, err := server.Open(server.Config{
		Path:                filepath.Join(config.Dir, "auth.db"),
		Shards:              config.Shards,
		Dialer:              config.Dialer,
		MaxSessionsPerToken: cmp.Or(config.MaxSessionsPerToken, defaultMaxSessionsPerToken),
		Log:                 cmp.Or(config.Log, slog.Default()),
	})
	if err != nil {
		return nil, err
	}
	return &Service{server: s}, nil
}

// Register adds AuthService to a gRPC server.
func (s *Service) Register(registrar grpc.ServiceRegistrar) {
	authv1.RegisterAuthServiceServer(registrar, s.server)
	backupv1.RegisterAuthBackupServiceServer(registrar, s.server.Backups())
}

// Run drops the remaining sessions of revoked tokens and moves slots between
// shards, until ctx ends.
func (s *Service) Run(ctx context.Context) error {
	s.server.Run(ctx)
	return nil
}

// Ready says why the Service cannot answer, or returns nil. It does not depend on
// the shards, which need auth in order to start.
func (s *Service) Ready() error { return s.server.Ready() }

// Close commits what is queued, and closes the file and the connections.
func (s *Service) Close() error { return s.server.Close() }

// Package session is the session role: one shard of the cluster's sessions, with
// their state and event logs, in one bbolt file.
package session

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"go.etcd.io/bbolt"
	"google.golang.org/grpc"

	authv1 "github.com/holdfast-mcp/holdfast/gen/holdfast/auth/v1"
	backupv1 "github.com/holdfast-mcp/holdfast/gen/holdfast/backup/v1"
	sessionv1 "github.com/holdfast-mcp/holdfast/gen/holdfast/session/v1"
	"github.com/holdfast-mcp/holdfast/internal/fault"
	"github.com/holdfast-mcp/holdfast/internal/lease"
	"github.com/holdfast-mcp/holdfast/internal/store"
	"github.com/holdfast-mcp/holdfast/internal/telemetry"
	"github.com/holdfast-mcp/holdfast/services/session/internal/follow"
	"github.com/holdfast-mcp/holdfast/services/session/internal/ledger"
)

const (
	// drainTimeout bounds the wait for a client that has stopped reading.
	drainTimeout    = 2 * time.Second
	drainCheckEvery = 25 * time.Millisecond
)

// A Service is one shard.
type Service struct {
	config   Config
	store    *store.Store[*sessionv1.Command, ledger.Result]
	identity atomic.Pointer[sessionv1.Identity]
	grantor  *lease.Grantor
	receipts *follow.Receipts
	hub      *follow.Hub
	authConn *grpc.ClientConn
	auth     authv1.AuthServiceClient

	// ended signals that the outbox may have grown.
	ended chan struct{}
	// discarded signals that there may be data to purge.
	discarded chan struct{}
	// arriving is held while slots are copied or adopted.
	arriving sync.Mutex
	// adoptedAt is when slots last arrived, if any have.
	adoptedAt atomic.Pointer[time.Time]
	// serving ends when the shard stops, and takes the streaming RPCs with it.
	serving context.Context
	stop    context.CancelFunc
}

// New opens or creates the shard's file. If the shard has joined its cluster
// before, it can serve at once.
func New(config Config) (*Service, error) {
	if err := config.check(); err != nil {
		return nil, err
	}
	path := filepath.Join(config.Dir, "session-"+config.Name+".db")
	format := ledger.Format()
	format.Revive = func(tx *bbolt.Tx) error { return ledger.Revive(tx, time.Now()) }
	file, err := store.Open(path, format, ledger.Apply)
	if err != nil {
		return nil, err
	}
	s := &Service{
		config:    config.withDefaults(),
		store:     file,
		grantor:   lease.NewGrantor(!file.Created()),
		receipts:  follow.NewReceipts(),
		ended:     make(chan struct{}, 1),
		discarded: make(chan struct{}, 1),
	}
	s.hub = follow.NewHub(s.view, s.receipts, s.config.MaxFollowers)
	if err := s.identify(); err != nil {
		return nil, errors.Join(fmt.Errorf("%s: %w", path, err), file.Close())
	}
	if s.authConn, err = config.Dialer.Dial(config.AuthAddress); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	s.auth = authv1.NewAuthServiceClient(s.authConn)
	s.serving, s.stop = context.WithCancel(context.Background())
	telemetry.Sessions.ReadFrom(func() (int, error) {
		return query(s, ledger.View.SessionCount)
	})
	return s, nil
}

// Register adds the shard's gRPC service to a server.
func (s *Service) Register(registrar grpc.ServiceRegistrar) {
	sessionv1.RegisterSessionServiceServer(registrar, server{Service: s})
	backupv1.RegisterShardBackupServiceServer(registrar, backupServer{shard: server{Service: s}})
	sessionv1.RegisterHandoffServiceServer(registrar, handoffServer{server: server{Service: s}})
}

// Run joins the cluster and does the shard's housekeeping until ctx ends, and
// then ends the streaming RPCs. It fails only if the shard may not join.
func (s *Service) Run(ctx context.Context) error {
	var chores sync.WaitGroup
	defer chores.Wait()
	defer s.stop()
	defer context.AfterFunc(ctx, s.stop)()

	for _, chore := range []func(context.Context){s.sweep, s.abandonLost, s.unindex, s.saveReceipts, s.purge} {
		chores.Go(func() { chore(s.serving) })
	}
	if err := s.join(s.serving); err != nil {
		return err
	}
	<-s.serving.Done()
	return nil
}

// Ready returns nil if the shard can serve, and otherwise why not.
func (s *Service) Ready() error {
	if identity := s.identity.Load(); identity.GetClusterId() == "" || identity.GetRestored() {
		return fault.New(fault.Unavailable, "shard %s has not joined its cluster yet: it is waiting for auth", s.config.Name)
	}
	return nil
}

// Drain returns once the edges have passed on what the logs hold for their open
// streams, or after a short while. It is for when nothing feeds the logs any more.
func (s *Service) Drain() {
	ctx, cancel := context.WithTimeout(s.serving, drainTimeout)
	defer cancel()
	// One quiet look is not enough: an edge may be about to follow a new stream.
	for quiet := 0; quiet < 2 && sleep(ctx, drainCheckEvery); {
		if quiet++; s.hub.Delivering() {
			quiet = 0
		}
	}
}

// Close commits what is pending and closes the file. Call it after Run has
// returned and the gRPC server has stopped.
func (s *Service) Close() error {
	s.stop()
	return errors.Join(s.flushReceipts(context.Background()), s.authConn.Close(), s.store.Close())
}

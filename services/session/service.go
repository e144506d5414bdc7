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

	"google.golang.org/grpc"

	authv1 "github.com/holdfast-mcp/holdfast/gen/holdfast/auth/v1"
	sessionv1 "github.com/holdfast-mcp/holdfast/gen/holdfast/session/v1"
	"github.com/holdfast-mcp/holdfast/internal/fault"
	"github.com/holdfast-mcp/holdfast/internal/lease"
	"github.com/holdfast-mcp/holdfast/internal/store"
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
	file, err := store.Open(path, ledger.Format(), ledger.Apply)
	if err != nil {
		return nil, err
	}
	s := &Service{
		config:   config.withDefaults(),
		store:    file,
		grantor:  lease.NewGrantor(!file.Created()),
		receipts: follow.NewReceipts(),
		ended:    make(chan struct{}, 1),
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
	return s, nil
}

// Register adds the shard's gRPC service to a server.
func (s *Service) Register(registrar grpc.ServiceRegistrar) {
	sessionv1.RegisterSessionServiceServer(registrar, server{Service: s})
}

// Run joins the cluster and does the shard's housekeeping until ctx ends, and
// then ends the streaming RPCs. It fails only if the shard may not join.
func (s *Service) Run(ctx context.Context) error {
	var chores sync.WaitGroup
	defer chores.Wait()
	defer s.stop()
	defer context.AfterFunc(ctx, s.stop)()

	for _, chore := range []func(context.Context){s.sweep, s.abandonLost, s.unindex, s.saveReceipts} {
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
	if s.identity.Load().GetClusterId() == "" {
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

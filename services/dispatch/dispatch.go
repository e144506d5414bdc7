// Package dispatch is the role that answers JSON-RPC messages from an MCP server.
//
// A tool call enters at call.go. Package home finds its session, methods picks
// its handler, pool finds or starts its connection, and peer sends it. What comes
// back waits in the call's queue, and leaves as one reply or through feed.
package dispatch

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"

	"google.golang.org/grpc"

	dispatchv1 "github.com/holdfast-mcp/holdfast/gen/holdfast/dispatch/v1"
	"github.com/holdfast-mcp/holdfast/internal/authority"
	"github.com/holdfast-mcp/holdfast/internal/ident"
	"github.com/holdfast-mcp/holdfast/internal/lease"
	"github.com/holdfast-mcp/holdfast/internal/shard"
	"github.com/holdfast-mcp/holdfast/services/dispatch/internal/catalog"
	"github.com/holdfast-mcp/holdfast/services/dispatch/internal/client"
	"github.com/holdfast-mcp/holdfast/services/dispatch/internal/feed"
	"github.com/holdfast-mcp/holdfast/services/dispatch/internal/handshake"
	"github.com/holdfast-mcp/holdfast/services/dispatch/internal/home"
	"github.com/holdfast-mcp/holdfast/services/dispatch/internal/methods"
	"github.com/holdfast-mcp/holdfast/services/dispatch/internal/pool"
)

// A Service is one dispatcher. It works while Run runs.
type Service struct {
	id     string
	config Config
	own    handshake.Hello

	authConn  *grpc.ClientConn
	authority *authority.Client
	router    *shard.Router
	grantor   *lease.Grantor
	feeder    *feed.Feeder
	pool      *pool.Pool
	home      *home.Home
	methods   methods.Table

	// working ends when the drain does, and alive once the calls are answered.
	working     context.Context
	stopWorking context.CancelCauseFunc
	alive       context.Context
	die         context.CancelFunc

	// admission keeps calls from growing once draining is set.
	admission sync.RWMutex
	draining  atomic.Bool
	drainOnce sync.Once
	calls     sync.WaitGroup
}

// New returns a Service. It fails if the server's command does not exist.
func New(config Config) (*Service, error) {
	config = config.withDefaults()
	if err := config.check(); err != nil {
		return nil, err
	}
	authConn, err := config.Dialer.Dial(config.AuthAddress)
	if err != nil {
		return nil, fmt.Errorf("auth: %w", err)
	}
	s := &Service{id: ident.NewProcessID(), config: config, authConn: authConn, grantor: lease.NewGrantor(false)}
	s.authority = authority.NewClient(authConn, s.id, config.Log)
	s.router = shard.NewRouter(shard.Config{
		Dialer:    config.Dialer,
		FetchMap:  s.authority.ShardMap,
		Addresses: config.Shards,
		HolderID:  s.id,
		Log:       config.Log,
	})
	poolConfig, err := config.poolConfig(s.router)
	if err != nil {
		_ = authConn.Close() // fails only if it is closed already
		return nil, err
	}
	s.own, s.pool = poolConfig.Own, pool.New(s.id, poolConfig)
	s.working, s.stopWorking = context.WithCancelCause(context.Background())
	s.alive, s.die = context.WithCancel(context.Background())
	s.feeder = feed.NewFeeder(s.alive, s.router, s.id)
	s.home = home.New(home.Config{
		Dispatcher: s.id,
		Router:     s.router,
		Feeder:     s.feeder,
		Pool:       s.pool,
		Limits:     client.Limits{Calls: config.MaxCallsPerSession, QueueBytes: config.MaxQueueBytes},
		Log:        config.Log,
	})
	s.methods = methods.Table{Catalog: catalog.New(s.pool), Home: s.home}
	return s, nil
}

// Register adds DispatchService to a gRPC server.
func (s *Service) Register(registrar grpc.ServiceRegistrar) {
	dispatchv1.RegisterDispatchServiceServer(registrar, api{Service: s})
}

// Run works until ctx ends. Then it drains, closes every connection to the
// server, and returns nil.
func (s *Service) Run(ctx context.Context) error {
	var parts sync.WaitGroup
	for _, run := range []func(context.Context){s.authority.Run, s.router.Run, s.pool.Run, s.home.Run} {
		parts.Go(func() { run(s.alive) })
	}
	// A server that cannot start is logged now, not when a client first comes.
	s.methods.Catalog.Warm(s.own)

	<-ctx.Done()
	s.Drain()
	s.die()
	parts.Wait()
	_ = s.authConn.Close() // fails only if it is closed already
	return nil
}

// Ready says why the dispatcher cannot serve right now, or returns nil.
func (s *Service) Ready() error {
	if s.draining.Load() {
		return errLeaving
	}
	if err := s.authority.Ready(); err != nil {
		return err
	}
	_, err := s.router.Shards()
	return err
}

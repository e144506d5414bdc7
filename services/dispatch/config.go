package dispatch

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	clusterv1 "github.com/holdfast-mcp/holdfast/gen/holdfast/cluster/v1"
	"github.com/holdfast-mcp/holdfast/internal/rpc"
	"github.com/holdfast-mcp/holdfast/internal/shard"
	"github.com/holdfast-mcp/holdfast/internal/state"
	"github.com/holdfast-mcp/holdfast/services/dispatch/internal/handshake"
	"github.com/holdfast-mcp/holdfast/services/dispatch/internal/pool"
	"github.com/holdfast-mcp/holdfast/services/dispatch/internal/upstream/linked"
	"github.com/holdfast-mcp/holdfast/services/dispatch/internal/upstream/stdio"
)

// Config configures a Service. A limit that is zero has its default.
type Config struct {
	Dialer      rpc.Dialer
	AuthAddress string
	// Shards take the place of the addresses that auth has for them.
	Shards []*clusterv1.Shard
	Server Server

	// MaxChildren is how many processes of a stdio server may run: 64.
	MaxChildren int
	// MaxCallsPerSession is how many calls a session may have running, and how
	// many of the server's requests it may have to answer: 256.
	MaxCallsPerSession int
	// MaxMessageBytes is the size of the largest message from a stdio server: 32 MiB.
	MaxMessageBytes int
	// MaxQueueBytes is how much may wait to be delivered on one stream: 4 MiB.
	MaxQueueBytes int
	// CallSilence is how long a server may say nothing about a call: 30 minutes.
	CallSilence time.Duration
	// IdleTimeout closes unused connections that belong to no session: 30 minutes.
	IdleTimeout time.Duration
	// DrainTimeout is how long shutdown waits for running calls: 25 seconds.
	DrainTimeout time.Duration

	// Version is Holdfast's own, which it gives when it introduces itself.
	Version string
	Log     *slog.Logger
}

// Server is the MCP server to serve: either a Command or a Linked one.
type Server struct {
	// Name is what logs and errors call it. It defaults to the command's name.
	Name string

	Command string
	Args    []string
	// Env is added to the few variables that a child inherits, as NAME=VALUE.
	Env []string

	Linked *mcp.Server

	Isolation Isolation
	// ForwardRoots offers clients' roots to a Command, which may take them for
	// folders on this host.
	ForwardRoots bool
}

// Isolation says who shares a connection to the server.
type Isolation string

// The kinds of isolation.
const (
	// IsolationSession is the default. Callers with no session share by user.
	IsolationSession Isolation = "session"
	IsolationUser    Isolation = "user"
	IsolationShared  Isolation = "shared"
)

var scopes = map[Isolation]pool.Scope{
	IsolationSession: pool.PerSession,
	IsolationUser:    pool.PerUser,
	IsolationShared:  pool.Shared,
}

func (c Config) withDefaults() Config {
	c.MaxChildren = cmp.Or(c.MaxChildren, 64)
	c.MaxCallsPerSession = cmp.Or(c.MaxCallsPerSession, 256)
	c.MaxMessageBytes = cmp.Or(c.MaxMessageBytes, 32<<20)
	c.MaxQueueBytes = cmp.Or(c.MaxQueueBytes, 4<<20)
	c.CallSilence = cmp.Or(c.CallSilence, 30*time.Minute)
	c.IdleTimeout = cmp.Or(c.IdleTimeout, 30*time.Minute)
	c.DrainTimeout = cmp.Or(c.DrainTimeout, 25*time.Second)
	c.Version = cmp.Or(c.Version, "unknown")
	c.Log = cmp.Or(c.Log, slog.Default())
	c.Server.Isolation = cmp.Or(c.Server.Isolation, IsolationSession)
	if c.Server.Command != "" {
		c.Server.Name = cmp.Or(c.Server.Name, filepath.Base(c.Server.Command))
	}
	c.Server.Name = cmp.Or(c.Server.Name, "linked")
	return c
}

func (c Config) check() error {
	if _, ok := scopes[c.Server.Isolation]; !ok {
		return fmt.Errorf("isolation %q is not session, user or shared", c.Server.Isolation)
	}
	if (c.Server.Command == "") == (c.Server.Linked == nil) {
		return errors.New("dispatch needs one server: a command or a linked one")
	}
	if min(c.MaxChildren, c.MaxCallsPerSession, c.MaxMessageBytes, c.MaxQueueBytes) < 0 || min(c.CallSilence, c.IdleTimeout, c.DrainTimeout) < 0 {
		return errors.New("the limits of dispatch must not be negative")
	}
	return nil
}

func (c Config) poolConfig(router *shard.Router) (config pool.Config, err error) {
	server := c.Server
	config = pool.Config{
		Name:         server.Name,
		Stdio:        server.Linked == nil,
		Scope:        scopes[server.Isolation],
		ForwardRoots: server.ForwardRoots,
		MaxChildren:  c.MaxChildren,
		IdleTimeout:  c.IdleTimeout,
		Own:          handshake.Own(c.Version),
		Log:          c.Log.With("server", server.Name),
	}
	if server.Linked != nil {
		config.Server = linked.New(server.Linked, state.NewClient(router), c.Log)
		return config, nil
	}
	config.Server, err = stdio.New(stdio.Config{
		Name:            server.Name,
		Command:         server.Command,
		Args:            server.Args,
		Env:             server.Env,
		MaxMessageBytes: c.MaxMessageBytes,
		Log:             c.Log,
	})
	return config, err
}

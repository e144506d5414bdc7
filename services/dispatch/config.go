package dispatch

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"path/filepath"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	clusterv1 "github.com/holdfast-mcp/holdfast/gen/holdfast/cluster/v1"
	"github.com/holdfast-mcp/holdfast/internal/rpc"
	"github.com/holdfast-mcp/holdfast/internal/shard"
	"github.com/holdfast-mcp/holdfast/internal/state"
	"github.com/holdfast-mcp/holdfast/services/dispatch/internal/handshake"
	"github.com/holdfast-mcp/holdfast/services/dispatch/internal/pool"
	"github.com/holdfast-mcp/holdfast/services/dispatch/internal/upstream"
	"github.com/holdfast-mcp/holdfast/services/dispatch/internal/upstream/linked"
	"github.com/holdfast-mcp/holdfast/services/dispatch/internal/upstream/stdio"
)

// Config configures a Service. A limit that is zero has its default.
type Config struct {
	Dialer      rpc.Dialer
	AuthAddress string
	// Shards take the place of the addresses that auth has for them.
	Shards  []*clusterv1.Shard
	Servers []Server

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

// UserMarker stands for the caller in a Server's Args, Env, Dir, URL and Headers.
// Each connection has it replaced by its user's name, made safe for a path.
const UserMarker = upstream.UserMarker

// Server is an MCP server to serve: a Command, a URL or a Linked one.
type Server struct {
	// Name is the server's in /mcp/NAME, in logs and in errors. It defaults to the
	// command's name.
	Name string
	// Prefix is put before the names of its tools and prompts on /mcp, as in "files__".
	Prefix string

	Command string
	Args    []string
	// Env is added to the few variables that a child inherits, as NAME=VALUE.
	Env []string
	// Dir is the child's working folder. Empty, it is Holdfast's own.
	Dir string
	// Required makes a Command that does not exist an error of New and Reload.
	// Otherwise its server is down until it does.
	Required bool

	URL       string
	Transport Transport
	// Headers are sent with every request to the URL.
	Headers http.Header
	// CallerHeaders adds headers that name the caller.
	CallerHeaders bool

	Linked *mcp.Server

	Isolation Isolation
	// ForwardRoots offers clients' roots to a Command, which may take them for
	// folders on this host.
	ForwardRoots bool
	// IncludeTools, unless it is empty, names the only tools that are served.
	// ExcludeTools are never served. Both go by the server's own names.
	IncludeTools, ExcludeTools []string
	// Timeout takes the place of the Config's CallSilence.
	Timeout time.Duration
}

// Transport is how a URL is spoken to. The zero value tries Streamable HTTP, and
// falls back to HTTP+SSE.
type Transport string

// The transports.
const (
	TransportHTTP Transport = "http"
	TransportSSE  Transport = "sse"
)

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
	c.Servers[0].Isolation = cmp.Or(c.Servers[0].Isolation, IsolationSession)
	if c.Servers[0].Command != "" {
		c.Servers[0].Name = cmp.Or(c.Servers[0].Name, filepath.Base(c.Servers[0].Command))
	}
	c.Servers[0].Name = cmp.Or(c.Servers[0].Name, "linked")
	return c
}

func (c Config) check() error {
	if _, ok := scopes[c.Servers[0].Isolation]; !ok {
		return fmt.Errorf("isolation %q is not session, user or shared", c.Servers[0].Isolation)
	}
	if (c.Servers[0].Command == "") == (c.Servers[0].Linked == nil) {
		return errors.New("dispatch needs one server: a command or a linked one")
	}
	if min(c.MaxChildren, c.MaxCallsPerSession, c.MaxMessageBytes, c.MaxQueueBytes) < 0 || min(c.CallSilence, c.IdleTimeout, c.DrainTimeout) < 0 {
		return errors.New("the limits of dispatch must not be negative")
	}
	return nil
}

func (c Config) poolConfig(router *shard.Router) (config pool.Config, err error) {
	server := c.Servers[0]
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

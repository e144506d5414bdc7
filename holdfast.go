// Package holdfast builds the holdfast command with your own MCP servers linked
// in. Write a server with the official Go SDK and pass it to [Main]:
//
//	holdfast.Main(holdfast.WithServer("notes", server))
//
// Its handlers find their caller in the request's Extra.TokenInfo, and keep what
// must survive a restart in [StateFrom].
package holdfast

import (
	"os"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/holdfast-mcp/holdfast/internal/cli"
)

// An Option configures [Main].
type Option struct {
	servers []cli.LinkedServer
}

// WithServer serves server at /mcp/NAME, and with any others at /mcp. Its tools and
// prompts keep their names there, whatever else is served.
func WithServer(name string, server *mcp.Server) Option {
	return Option{servers: []cli.LinkedServer{{Name: name, Server: server}}}
}

// Main runs the holdfast command that the program's arguments name, and exits
// with its status. It does not return.
func Main(options ...Option) {
	var servers []cli.LinkedServer
	for _, option := range options {
		servers = append(servers, option.servers...)
	}
	os.Exit(cli.Main(cli.Options{Servers: servers}))
}

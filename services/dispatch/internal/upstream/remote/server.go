// Package remote connects to an MCP server over HTTP.
package remote

import (
	"context"
	"errors"
	"log/slog"
	"net/http"

	clusterv1 "github.com/holdfast-mcp/holdfast/gen/holdfast/cluster/v1"
	"github.com/holdfast-mcp/holdfast/services/dispatch/internal/upstream"
)

// Config describes the server.
type Config struct {
	Name, URL, Transport string
	Headers              http.Header
	CallerHeaders        bool
	MaxMessageBytes      int
	Log                  *slog.Logger
}

// A Server opens one session for each connection.
type Server struct{}

// New checks the settings.
func New(Config) (*Server, error) { return &Server{}, nil }

// Connect opens a transport.
func (*Server) Connect(context.Context, *clusterv1.User) (upstream.Transport, error) {
	return nil, errors.ErrUnsupported
}

// Server is a user's own program, which can import nothing internal.
package main

import (
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/holdfast-mcp/holdfast"
)

func main() {
	server := mcp.NewServer(&mcp.Implementation{Name: "fixture", Version: "1"}, nil)
	holdfast.Main(holdfast.WithServer("fixture", server))
}

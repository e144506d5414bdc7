// Peers serves the echo tool in process, with the library that its first argument
// names, at the address in its second. It is a module of its own so that Holdfast
// does not depend on what it is compared with.
package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net/http"
	"os"

	mcpgo "github.com/mark3labs/mcp-go/mcp"
	mcpgoserver "github.com/mark3labs/mcp-go/server"
	"github.com/modelcontextprotocol/go-sdk/mcp"
)

func main() {
	handlers := map[string]func() http.Handler{"go-sdk": goSDK, "mcp-go": mcpGo, "net-http": bare}
	if len(os.Args) != 3 || handlers[os.Args[1]] == nil {
		log.Fatal("usage: peers go-sdk|mcp-go|net-http ADDRESS")
	}
	log.Fatal(http.ListenAndServe(os.Args[2], handlers[os.Args[1]]()))
}

type arguments struct {
	Text string `json:"text"`
}

func goSDK() http.Handler {
	server := mcp.NewServer(&mcp.Implementation{Name: "echo", Version: "1"}, nil)
	mcp.AddTool(server, &mcp.Tool{Name: "echo"}, func(_ context.Context, _ *mcp.CallToolRequest, in arguments) (*mcp.CallToolResult, any, error) {
		return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: in.Text}}}, nil, nil
	})
	return mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, nil)
}

func mcpGo() http.Handler {
	server := mcpgoserver.NewMCPServer("echo", "1")
	server.AddTool(mcpgo.NewTool("echo", mcpgo.WithString("text")), func(_ context.Context, call mcpgo.CallToolRequest) (*mcpgo.CallToolResult, error) {
		return mcpgo.NewToolResultText(call.GetString("text", "")), nil
	})
	return mcpgoserver.NewStreamableHTTPServer(server)
}

// bare is the ceiling: it parses a request and answers just enough to satisfy the
// benchmark's client, and keeps nothing.
func bare() http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var request struct {
			ID     json.RawMessage
			Params struct {
				ProtocolVersion string
				Arguments       struct{ Text json.RawMessage }
			}
		}
		body, err := io.ReadAll(r.Body)
		if err == nil {
			err = json.Unmarshal(body, &request)
		}
		w.Header().Set("Content-Type", "application/json")
		switch {
		case err != nil:
			http.Error(w, err.Error(), http.StatusBadRequest)
		case request.ID == nil:
			w.WriteHeader(http.StatusAccepted)
		case request.Params.ProtocolVersion != "":
			w.Header().Set("Mcp-Session-Id", "none")
			fmt.Fprintf(w, `{"jsonrpc":"2.0","id":%s,"result":{"protocolVersion":%q}}`, request.ID, request.Params.ProtocolVersion)
		default:
			fmt.Fprintf(w, `{"jsonrpc":"2.0","id":%s,"result":{"content":[{"type":"text","text":%s}]}}`, request.ID, request.Params.Arguments.Text)
		}
	})
}

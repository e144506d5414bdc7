package holdfast_test

import (
	"context"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/holdfast-mcp/holdfast"
)

type note struct {
	Text string `json:"text"`
}

// addNote appends a line to the session's notes, and returns them all.
func addNote(ctx context.Context, _ *mcp.CallToolRequest, in note) (*mcp.CallToolResult, note, error) {
	var all note
	err := holdfast.StateFrom(ctx).Update(ctx, "notes", func(old []byte) ([]byte, error) {
		all.Text = string(old) + in.Text + "\n"
		return []byte(all.Text), nil
	})
	return nil, all, err
}

// This program is the whole holdfast command, with one tool linked in.
func Example() {
	server := mcp.NewServer(&mcp.Implementation{Name: "notes", Version: "1.0.0"}, nil)
	mcp.AddTool(server, &mcp.Tool{Name: "add_note", Description: "Add a line to the notes."}, addNote)
	holdfast.Main(holdfast.WithServer("notes", server))
}

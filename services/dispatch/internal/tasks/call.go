package tasks

import (
	"context"

	"github.com/holdfast-mcp/holdfast/internal/jsonrpc"
)

// A Call is a modern client's call that can outlive its request, whichever era its
// server speaks. One goroutine at a time reads it with Next.
type Call interface {
	// Next waits for what happens next. It fails only when ctx ends, which leaves
	// the call running.
	Next(ctx context.Context) (Step, error)
	// Answer gives the server the client's result for the question with a key.
	// It may be called while Next waits.
	Answer(ctx context.Context, key string, result jsonrpc.Value)
	// Abort stops the work. The call's last Step then reports cause.
	Abort(cause error)
}

// A Step is one thing that a call did.
type Step struct {
	// Message is a notification, a question for the client, or the response,
	// which is last. A response's result is complete, and in its modern form.
	Message jsonrpc.Message
	// Key names a question. No two of a call's questions share one.
	Key string
}

// Package audit writes the trail of who did what: one line of JSON for each call,
// refusal, issue and revoke. It never holds a credential or a session id.
package audit

import (
	"context"
	"io"
	"log/slog"
	"time"

	clusterv1 "github.com/holdfast-mcp/holdfast/gen/holdfast/cluster/v1"
	"github.com/holdfast-mcp/holdfast/internal/ident"
)

// An Event is the kind of a record.
type Event string

// Dispatch records calls, the edge refusals, and auth the rest.
const (
	Call    Event = "call"
	Refusal Event = "refusal"
	Issue   Event = "issue"
	Revoke  Event = "revoke"
)

// OK is the outcome of what succeeded.
const OK = "ok"

// A Record is one thing that happened. Empty fields are left out.
type Record struct {
	Event Event
	// Outcome is OK, or a code for what went wrong.
	Outcome string

	User     *clusterv1.User
	TokenID  string
	ClientID string
	Session  ident.Handle

	// Action is a JSON-RPC method, or what was done to a token.
	Action string
	// Target is the tool, prompt or resource.
	Target   string
	Duration time.Duration
}

// A Trail is where records go. A nil one drops them.
type Trail struct{ log *slog.Logger }

// NewTrail returns a Trail that writes to w.
func NewTrail(w io.Writer) *Trail { return &Trail{slog.New(slog.NewJSONHandler(w, nil))} }

// Write adds a record.
func (t *Trail) Write(ctx context.Context, r Record) {
	if t == nil {
		return
	}
	t.log.InfoContext(ctx, string(r.Event), "outcome", r.Outcome, "subject", r.User.GetSubject(), "token_id", r.TokenID, "action", r.Action)
}

// Package history records what clients of a cluster saw, and checks it against
// the promises in docs/guarantees.md.
package history

import (
	"fmt"
	"time"
)

// A History is all that one run observed.
type History struct {
	Ops []Op
	// Runs says how often the server received each call.
	Runs map[string]int
	// Uncancelled has the calls that the server went on with, long after the last fault.
	Uncancelled []string
	// Outputs has the text of each place that must hold none of Secrets.
	Outputs map[string]string
	Secrets []string
}

// A Kind is what a request asks for.
type Kind string

// The kinds of request.
const (
	Open   Kind = "open"
	Ping   Kind = "ping"
	Call   Kind = "call"
	Resume Kind = "resume"
	Delete Kind = "delete"
	// Listen opens the standalone stream and hangs up. Unlike the others, it needs
	// no dispatcher, so it shows what an edge makes of its caches alone.
	Listen Kind = "listen"
	// Revoke and Inspect are the operator's. Inspect asks whether a session is stored.
	Revoke  Kind = "revoke"
	Inspect Kind = "inspect"
)

// An Op is one HTTP request and what came back.
type Op struct {
	Kind Kind
	Edge string
	// Token is a token's id. Session is the one used, or the one that Open was given.
	User, Token, Session string
	// Call is unique to a tool call, which reports Steps steps and then its result.
	Call  string `json:",omitempty"`
	Steps int    `json:",omitempty"`
	// After is the last step before a Resume's cursor.
	After int `json:",omitempty"`
	// Settled marks a request to a cluster that has recovered from its last fault.
	Settled bool `json:",omitempty"`

	// Start and End count from the beginning of the run.
	Start, End time.Duration
	// Status is 0 if none came.
	Status int
	Events []Event `json:",omitempty"`
	Ending Ending
	// Detail is the body of a refusal, or the connection's error.
	Detail string `json:",omitempty"`
}

// An Ending is how a response stopped.
type Ending string

// The endings.
const (
	Complete Ending = "complete"
	// HungUp is the client's choice.
	HungUp Ending = "hung up"
	// Broken is a connection that failed, as when its edge is killed.
	Broken Ending = "broken"
	// TimedOut is a wait far longer than any fault.
	TimedOut Ending = "timed out"
)

// An Event is one message of a call: a step, its result or an error.
type Event struct {
	// ID is empty in a reply that is not a stream.
	ID string `json:",omitempty"`
	// Step counts from 1, and is 0 in a result or error.
	Step  int    `json:",omitempty"`
	Error string `json:",omitempty"`
	// Call is the call that the server made a step or result for.
	Call string `json:",omitempty"`
	// Made is when the server made a step.
	Made time.Duration `json:",omitempty"`
}

// IsAnswer reports whether the event ends its call.
func (e Event) IsAnswer() bool { return e.Step == 0 }

// Accepted reports whether the request was answered with a success.
func (o Op) Accepted() bool { return o.Status/100 == 2 }

// Answered reports whether the response reached its call's result or error.
func (o Op) Answered() bool { return len(o.Events) > 0 && o.Events[len(o.Events)-1].IsAnswer() }

// Succeeded reports whether the response reached its call's result.
func (o Op) Succeeded() bool { return o.Answered() && o.Events[len(o.Events)-1].Error == "" }

func (o Op) String() string {
	return fmt.Sprintf("%s on %s from %v to %v (token %s, session %s, call %q) got status %d and %d events, %s %s",
		o.Kind, o.Edge, o.Start.Round(time.Millisecond), o.End.Round(time.Millisecond),
		o.Token, o.Session, o.Call, o.Status, len(o.Events), o.Ending, o.Detail)
}

// Traffic counts the requests that succeeded, by kind. A call or resume counts
// only if it delivered something other than an error.
func (h History) Traffic() map[Kind]int {
	traffic := map[Kind]int{}
	for _, op := range h.Ops {
		delivered := len(op.Events) > 0 && op.Events[0].Error == ""
		if !op.Settled && op.Accepted() && (op.Call == "" || delivered) {
			traffic[op.Kind]++
		}
	}
	return traffic
}

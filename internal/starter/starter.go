// Package starter is the MCP server that Holdfast runs when it is given no other:
// a few tools that show a caller's identity, durable state and progress.
package starter

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/holdfast-mcp/holdfast/internal/state"
)

const (
	counterKey = "counter"
	notePrefix = "note/"

	// maxCount is the largest integer that every JSON reader holds exactly.
	maxCount     = 1<<53 - 1
	maxCountdown = 3600
)

// NewServer returns the server, which reports version as its own.
func NewServer(version string) *mcp.Server {
	server := mcp.NewServer(&mcp.Implementation{Name: "holdfast", Title: "Holdfast starter tools", Version: version}, nil)
	reads := &mcp.ToolAnnotations{ReadOnlyHint: true, OpenWorldHint: new(false)}
	adds := &mcp.ToolAnnotations{DestructiveHint: new(false), OpenWorldHint: new(false)}
	replaces := &mcp.ToolAnnotations{IdempotentHint: true, OpenWorldHint: new(false)}

	mcp.AddTool(server, &mcp.Tool{Name: "echo", Annotations: reads,
		Description: "Return the given text."}, echo)
	mcp.AddTool(server, &mcp.Tool{Name: "whoami", Annotations: reads,
		Description: "Show the user and scopes of the caller's token."}, whoami)
	mcp.AddTool(server, &mcp.Tool{Name: "counter", Annotations: adds,
		Description: "Add to this session's counter and return the new count. It survives a restart of the server."}, counter)
	mcp.AddTool(server, &mcp.Tool{Name: "remember", Annotations: replaces,
		Description: "Keep a value under a key for this session. It survives a restart of the server."}, remember)
	mcp.AddTool(server, &mcp.Tool{Name: "recall", Annotations: reads,
		Description: "Return the value that remember kept under a key."}, recall)
	mcp.AddTool(server, &mcp.Tool{Name: "countdown", Annotations: reads,
		Description: "Wait for a number of seconds, reporting progress each second."}, countdown)
	return server
}

func text(s string) *mcp.CallToolResult {
	return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: s}}}
}

type echoInput struct {
	Text string `json:"text" jsonschema:"the text to return"`
}

func echo(_ context.Context, _ *mcp.CallToolRequest, in echoInput) (*mcp.CallToolResult, any, error) {
	return text(in.Text), nil, nil
}

type identity struct {
	Subject   string   `json:"subject" jsonschema:"the user; empty if authentication is off"`
	Issuer    string   `json:"issuer"`
	Scopes    []string `json:"scopes"`
	ExpiresAt string   `json:"expiresAt,omitempty"`
}

func whoami(_ context.Context, request *mcp.CallToolRequest, _ struct{}) (*mcp.CallToolResult, identity, error) {
	who := identity{Scopes: []string{}}
	if request.Extra == nil || request.Extra.TokenInfo == nil {
		return nil, who, nil
	}
	token := request.Extra.TokenInfo
	who.Subject, who.Scopes = token.UserID, append(who.Scopes, token.Scopes...)
	who.Issuer, _ = token.Extra["issuer"].(string)
	if !token.Expiration.IsZero() {
		who.ExpiresAt = token.Expiration.Format(time.RFC3339)
	}
	return nil, who, nil
}

type counterInput struct {
	By *int64 `json:"by,omitempty" jsonschema:"how much to add; 1 if left out"`
}

type counterOutput struct {
	Count int64 `json:"count"`
}

func counter(ctx context.Context, _ *mcp.CallToolRequest, in counterInput) (*mcp.CallToolResult, counterOutput, error) {
	by := int64(1)
	if in.By != nil {
		by = *in.By
	}
	var count int64
	err := state.FromContext(ctx).Update(ctx, counterKey, func(old []byte) ([]byte, error) {
		before, err := strconv.ParseInt(cmp.Or(string(old), "0"), 10, 64)
		if err != nil {
			return nil, fmt.Errorf("reading the counter: %w", err)
		}
		if by > maxCount-before || by < -maxCount-before {
			return nil, fmt.Errorf("the count must stay within ±%d", int64(maxCount))
		}
		count = before + by
		return strconv.AppendInt(nil, count, 10), nil
	})
	if err != nil {
		return nil, counterOutput{}, err
	}
	return text(strconv.FormatInt(count, 10)), counterOutput{Count: count}, nil
}

type rememberInput struct {
	Key   string `json:"key" jsonschema:"the name to keep the value under"`
	Value string `json:"value" jsonschema:"the text to keep"`
}

func remember(ctx context.Context, _ *mcp.CallToolRequest, in rememberInput) (*mcp.CallToolResult, any, error) {
	if err := state.FromContext(ctx).Set(ctx, notePrefix+in.Key, []byte(in.Value)); err != nil {
		return nil, nil, err
	}
	return text("remembered"), nil, nil
}

type recallInput struct {
	Key string `json:"key" jsonschema:"the name that was given to remember"`
}

func recall(ctx context.Context, _ *mcp.CallToolRequest, in recallInput) (*mcp.CallToolResult, any, error) {
	value, err := state.FromContext(ctx).Get(ctx, notePrefix+in.Key)
	if err != nil {
		return nil, nil, err
	}
	if value == nil {
		return nil, nil, fmt.Errorf("nothing is remembered under %q", in.Key)
	}
	return text(string(value)), nil, nil
}

type countdownInput struct {
	Seconds int `json:"seconds" jsonschema:"how long to wait, up to an hour"`
}

func countdown(ctx context.Context, request *mcp.CallToolRequest, in countdownInput) (*mcp.CallToolResult, any, error) {
	if in.Seconds < 0 || in.Seconds > maxCountdown {
		return nil, nil, fmt.Errorf("seconds must be from 0 to %d", maxCountdown)
	}
	token := request.Params.GetProgressToken()
	tick := time.Tick(time.Second)
	for elapsed := range in.Seconds {
		if token != nil {
			if err := request.Session.NotifyProgress(ctx, &mcp.ProgressNotificationParams{
				ProgressToken: token,
				Progress:      float64(elapsed),
				Total:         float64(in.Seconds),
				Message:       fmt.Sprintf("%d s left", in.Seconds-elapsed),
			}); err != nil {
				return nil, nil, err
			}
		}
		select {
		case <-tick:
		case <-ctx.Done():
			return nil, nil, ctx.Err()
		}
	}
	return text("done"), nil, nil
}

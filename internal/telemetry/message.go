package telemetry

import (
	"context"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	semconv "go.opentelemetry.io/otel/semconv/v1.41.0"
	"go.opentelemetry.io/otel/trace"

	"github.com/holdfast-mcp/holdfast/internal/ident"
	"github.com/holdfast-mcp/holdfast/internal/jsonrpc"
	"github.com/holdfast-mcp/holdfast/internal/protocol"
	"github.com/holdfast-mcp/holdfast/internal/redact"
)

const (
	traceParent = "traceparent"
	traceState  = "tracestate"

	methodCallTool  = "tools/call"
	methodGetPrompt = "prompts/get"

	// maxName is the longest name that MCP recommends for a tool.
	maxName = 128
)

// A Receipt is the span of a client's message at the edge. Its zero value is none.
type Receipt struct{ span trace.Span }

// Receive begins the span of a request or notification. If its _meta names a
// parent the span goes there, with a link to the HTTP request's.
func Receive(ctx context.Context, message jsonrpc.Message) (context.Context, Receipt) {
	if !Traced(ctx) || message.Method == "" {
		return ctx, Receipt{}
	}
	options := []trace.SpanStartOption{trace.WithSpanKind(trace.SpanKindServer)}
	params, _ := message.Params() // unreadable ones name no parent
	meta, _ := params.Object("_meta")
	carrier := propagation.MapCarrier{}
	carrier[traceParent], _ = meta.Text(traceParent)
	carrier[traceState], _ = meta.Text(traceState)
	if parent := propagator.Extract(ctx, carrier); trace.SpanContextFromContext(parent).IsRemote() {
		options = append(options, trace.WithLinks(trace.LinkFromContext(ctx)))
		ctx = parent
	}
	ctx, span := startMessage(ctx, message, targetOf(message), options...)
	return ctx, Receipt{span}
}

// End ends the span. Refusal is the reason that the message was refused, or "".
func (r Receipt) End(session ident.Handle, version protocol.Version, refusal string) {
	if r.span == nil {
		return
	}
	nameSession(r.span, session)
	if version != "" {
		r.span.SetAttributes(semconv.McpProtocolVersion(clip(string(version))))
	}
	if refusal != "" {
		fail(r.span, refusal)
	}
	r.span.End()
}

// Inject names the span of ctx in a request's _meta. Without a span, or if the
// params cannot take it, the request stays as it is.
func Inject(ctx context.Context, request jsonrpc.Message) jsonrpc.Message {
	if !Traced(ctx) {
		return request
	}
	params, err := request.Params()
	if err != nil {
		return request
	}
	meta, err := params.Object("_meta")
	if err != nil {
		return request
	}
	carrier := propagation.MapCarrier{}
	propagator.Inject(ctx, carrier)
	meta = meta.With(traceParent, jsonrpc.Quote(carrier[traceParent])).Without(traceState)
	if state := carrier[traceState]; state != "" {
		meta = meta.With(traceState, jsonrpc.Quote(state))
	}
	return request.WithParams(params.With("_meta", meta.Encode()).Encode())
}

// startMessage records nothing that may hold a user's data: no arguments, and no
// resource's URI.
func startMessage(ctx context.Context, message jsonrpc.Message, target string, options ...trace.SpanStartOption) (context.Context, trace.Span) {
	name, target := clip(message.Method), clip(target)
	attrs := []attribute.KeyValue{semconv.McpMethodNameKey.String(name)}
	if id := message.ID(); id != nil {
		text, quoted := jsonrpc.Unquote(id)
		if !quoted {
			text = string(id)
		}
		attrs = append(attrs, semconv.JSONRPCRequestID(clip(text)))
	}
	switch message.Method {
	case methodCallTool:
		attrs = append(attrs, semconv.GenAIOperationNameExecuteTool, semconv.GenAIToolName(target))
	case methodGetPrompt:
		attrs = append(attrs, semconv.GenAIPromptName(target))
	}
	if target != "" {
		name += " " + target
	}
	return start(ctx, name, append(options, trace.WithAttributes(attrs...))...)
}

// targetOf returns the tool or prompt that a message names, or "".
func targetOf(message jsonrpc.Message) string {
	if message.Method != methodCallTool && message.Method != methodGetPrompt {
		return ""
	}
	params, _ := message.Params() // unreadable ones name nothing
	name, _ := params.Text("name")
	return name
}

func nameSession(span trace.Span, session ident.Handle) {
	if session != "" {
		span.SetAttributes(semconv.McpSessionID(string(session)))
	}
}

func fail(span trace.Span, kind string) {
	span.SetAttributes(semconv.ErrorTypeKey.String(kind))
	span.SetStatus(codes.Error, "")
}

// clip makes a client's text fit for a span.
func clip(text string) string { return redact.Excerpt(text, maxName) }

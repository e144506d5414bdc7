package check

import (
	"context"
	"fmt"
	"net/http"
	"slices"

	"github.com/holdfast-mcp/holdfast/internal/jsonrpc"
	"github.com/holdfast-mcp/holdfast/internal/protocol"
	"github.com/holdfast-mcp/holdfast/internal/sse"
)

const (
	// probes is how many pings look for a replica that lacks the session. With the
	// walk's own requests, a random choice between two passes once in 100,000 runs.
	probes = 8

	noSession skip = "the server issues no session"
)

// A walk takes one session through its life.
type walk struct {
	*checker
	// header holds the credentials, the version and the session's id.
	header      http.Header
	offersTools bool
	// stream is the GET, unless that was refused.
	stream *stream
	// silent says that the first GET delivered nothing, and held that the latest
	// still had not when the session was deleted.
	silent, held bool
	deleted      bool
	lateCalls    int
}

// checkLegacy reports whether the endpoint speaks MCP of either era to this caller.
func (c *checker) checkLegacy(ctx context.Context) bool {
	w := &walk{checker: c}
	defer w.leave(ctx)
	if outcome := c.step("initialize", func() (string, error) { return w.begin(ctx) }); outcome != Passed {
		return outcome == Skipped
	}
	for _, step := range []struct {
		name string
		run  func(context.Context) (string, error)
	}{
		{"initialized", w.confirm},
		{"tools/list", w.list},
		{"open GET", w.listen},
		{"call 1", w.call}, {"call 2", w.call}, {"call 3", w.call}, {"call 4", w.call},
		{"read frames", w.readFrames},
		{"reconnect GET", w.reconnect},
		{"replicas", w.probeReplicas},
		{"second initialize", w.beginAnother},
		{"DELETE", w.end},
		{"end of stream", w.awaitEnd},
		{"dead session", w.useDead},
	} {
		var err error
		c.step(step.name, func() (detail string, _ error) {
			detail, err = step.run(ctx)
			return detail, err
		})
		// Every later step would fail in the same way.
		if slices.Contains([]*fault{sessionLost, noAnswer, unreachable, rateLimited, tokenRefused}, faultOf(err)) {
			return faultOf(err).outcome != Blocked
		}
	}
	return true
}

func (w *walk) hasSession() bool { return w.header.Get(protocol.HeaderSession) != "" }

// leave ends what a walk that stopped early has left open.
func (w *walk) leave(ctx context.Context) {
	w.stream.close()
	if !w.deleted {
		w.discard(ctx, w.header)
	}
}

// discard ends a session, if there is one, even after an interrupt.
func (c *checker) discard(ctx context.Context, header http.Header) {
	if header.Get(protocol.HeaderSession) != "" {
		_, _ = c.exchange(context.WithoutCancel(ctx), http.MethodDelete, header, nil, nil) // otherwise it expires
	}
}

// initialize adds to header what later requests must carry.
func (c *checker) initialize(ctx context.Context, header http.Header) (answer, error) {
	params := jsonrpc.Object{}.With("protocolVersion", jsonrpc.Quote(string(protocol.LatestLegacy))).
		With("capabilities", jsonrpc.Value("{}")).With("clientInfo", c.clientInfo())
	a, err := c.post(ctx, header, c.newRequest(protocol.MethodInitialize, params))
	if session := a.header.Get(protocol.HeaderSession); session != "" {
		header.Set(protocol.HeaderSession, session)
	}
	if result, err := a.result(); err == nil {
		version, _ := result.Text("protocolVersion")
		header.Set(protocol.HeaderVersion, version)
	}
	return a, err
}

func (w *walk) begin(ctx context.Context) (string, error) {
	w.header = w.credentials()
	a, err := w.initialize(ctx, w.header)
	if err != nil {
		return "", err
	}
	result, err := a.result()
	if err != nil {
		return "", w.explainRefusal(ctx, a)
	}
	version := protocol.Version(w.header.Get(protocol.HeaderVersion))
	if !version.IsLegacy() {
		return "", fmt.Errorf("the server chose the unknown protocol version %q", version)
	}
	capabilities, _ := result.Object("capabilities")
	w.offersTools = capabilities.Get("tools") != nil
	info, _ := result.Object("serverInfo")
	name, _ := info.Text("name")
	if !w.hasSession() {
		return fmt.Sprintf("%s, %s, no session", name, version), nil
	}
	return fmt.Sprintf("%s, %s, with a session", name, version), nil
}

// explainRefusal finds out what is at a URL that does not take initialize.
func (c *checker) explainRefusal(ctx context.Context, a answer) error {
	err := a.blame(notMCP)
	if faultOf(err) == tokenRefused && c.credentials().Get("Authorization") == "" {
		return tokenRequired.seen("%v", a)
	}
	if faultOf(err) != notMCP {
		return err
	}
	if _, err := c.discover(ctx); err == nil {
		return skip("the server speaks only " + protocol.V20260728 + ", so older clients cannot connect")
	}
	s := c.openStream(ctx, http.MethodGet, c.credentials(), nil)
	defer s.close()
	if s.await(s.delivered, c.moment()) && s.first.Name == sse.Endpoint {
		return oldTransport.seen("POST got HTTP %d, and GET an endpoint event", a.status)
	}
	if a.reply.IsError() && a.status != http.StatusNotFound {
		return a.blame(requestFailed)
	}
	return err
}

// ask posts a message in the session.
func (w *walk) ask(ctx context.Context, message jsonrpc.Message) (answer, error) {
	a, err := w.post(ctx, w.header, message)
	if err != nil {
		return a, err
	}
	return a, w.suspectLoss(ctx, a)
}

// disowns reports whether a may mean "no such session".
func (a answer) disowns() bool {
	return a.status == http.StatusNotFound || a.status == http.StatusBadRequest
}

// suspectLoss tells a refusal of the session from a refusal of one request.
func (w *walk) suspectLoss(ctx context.Context, a answer) error {
	if !w.hasSession() || !a.disowns() {
		return nil
	}
	_, err := w.probeReplicas(ctx)
	return err
}

func (w *walk) ping(ctx context.Context, header http.Header) (answer, error) {
	return w.post(ctx, header, w.newRequest("ping", jsonrpc.Object{}))
}

func (w *walk) probeReplicas(ctx context.Context) (string, error) {
	if !w.hasSession() {
		return "", noSession
	}
	var lost []answer
	for range probes {
		switch a, err := w.ping(ctx, w.header); {
		case err != nil:
			return "", err
		case a.disowns():
			lost = append(lost, a)
		case !a.accepted():
			return "", a.blame(requestFailed)
		}
	}
	if len(lost) > 0 {
		return "", sessionLost.seen("%d of %d pings in a live session got %v", len(lost), probes, lost[0])
	}
	return fmt.Sprintf("%d new connections all found the session", probes), nil
}

func (w *walk) confirm(ctx context.Context) (string, error) {
	a, err := w.ask(ctx, jsonrpc.NewNotification("notifications/initialized", nil))
	if err == nil && !a.accepted() {
		err = a.blame(requestFailed)
	}
	return fmt.Sprint("HTTP ", a.status), err
}

func (w *walk) beginAnother(ctx context.Context) (string, error) {
	header := w.credentials()
	a, err := w.initialize(ctx, header)
	if w.hasSession() && header.Get(protocol.HeaderSession) == w.header.Get(protocol.HeaderSession) && a.reply.Result() != nil {
		return "", singleSession.seen("it got the first session's id")
	}
	if header.Get(protocol.HeaderSession) != w.header.Get(protocol.HeaderSession) {
		defer w.discard(ctx, header)
	}
	if err != nil {
		return "", err
	}
	if _, err := a.result(); err != nil {
		return "", a.blame(singleSession)
	}
	if !w.hasSession() {
		return "answered", nil
	}
	if a, err = w.ping(ctx, w.header); err == nil && !a.accepted() {
		err = fmt.Errorf("the first session then got %w", a.blame(singleSession))
	}
	return "a new session, and the first lives on", err
}

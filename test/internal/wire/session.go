package wire

import (
	"cmp"
	"fmt"
	"net/http"
	"sync/atomic"
)

// Latest is the newest protocol version that has sessions.
const Latest = "2025-11-25"

// Initialized is the notification that ends the handshake.
const Initialized = `{"jsonrpc":"2.0","method":"notifications/initialized"}`

var lastID atomic.Int64

// RPC returns a request with an id of its own. Params is JSON, or empty.
func RPC(method, params string) string {
	return fmt.Sprintf(`{"jsonrpc":"2.0","id":%d,"method":%q,"params":%s}`, lastID.Add(1), method, cmp.Or(params, "{}"))
}

// Tool returns a tools/call request that asks for progress. Arguments is JSON,
// or empty.
func Tool(name, arguments string) string { return RPC("tools/call", toolParams(name, arguments)) }

func toolParams(name, arguments string) string {
	return fmt.Sprintf(`{"name":%q,"arguments":%s,"_meta":{"progressToken":"mine"}}`, name, cmp.Or(arguments, "{}"))
}

// Initialize returns an initialize request.
func Initialize(version string) Request {
	return Request{Body: RPC("initialize",
		fmt.Sprintf(`{"protocolVersion":%q,"capabilities":{},"clientInfo":{"name":"wire","version":"1"}}`, version))}
}

// A Session sends requests under one session id.
type Session struct {
	ID, Version string

	client *Client
}

// Open makes the handshake for the latest version.
func (c *Client) Open() *Session {
	c.t.Helper()
	return c.OpenVersion(Latest)
}

// OpenVersion makes the handshake.
func (c *Client) OpenVersion(version string) *Session {
	c.t.Helper()
	response := c.Do(Initialize(version)).Want(http.StatusOK)
	if response.SessionID() == "" {
		c.t.Fatalf("initialize issued no session: %s", response.Body)
	}
	s := &Session{ID: response.SessionID(), Version: version, client: c}
	s.Post(Initialized).Want(http.StatusAccepted)
	return s
}

// Join uses a session that was opened some other way. With an empty id, its
// requests have no session.
func (c *Client) Join(id string) *Session { return &Session{ID: id, client: c} }

// Request returns a request of this session, for the test to send or change.
func (s *Session) Request(method, body string) Request {
	return Request{Method: method, Session: s.ID, Body: body, Header: Header{"Mcp-Protocol-Version": s.Version}}
}

// Post sends a message.
func (s *Session) Post(body string) *Response {
	s.client.t.Helper()
	return s.client.Do(s.Request(http.MethodPost, body))
}

// TryPost is Post for goroutines.
func (s *Session) TryPost(body string) (*Response, error) {
	return s.client.Try(s.Request(http.MethodPost, body))
}

// Call calls a tool that must succeed, and returns its text.
func (s *Session) Call(tool, arguments string) string {
	s.client.t.Helper()
	return s.Post(Tool(tool, arguments)).Text()
}

// Begin sends a request whose answer is a stream.
func (s *Session) Begin(body string) *Stream {
	s.client.t.Helper()
	return s.client.Stream(s.Request(http.MethodPost, body))
}

// Listen opens the standalone stream.
func (s *Session) Listen() *Stream {
	s.client.t.Helper()
	return s.Resume("")
}

// Resume asks for the rest of the stream that sent an event.
func (s *Session) Resume(lastEventID string) *Stream {
	s.client.t.Helper()
	request := s.Request(http.MethodGet, "")
	request.Header["Last-Event-Id"] = lastEventID
	return s.client.Stream(request)
}

// Delete asks to end the session.
func (s *Session) Delete() *Response {
	s.client.t.Helper()
	return s.client.Do(s.Request(http.MethodDelete, ""))
}

// WantEverywhere pings the session on each host, and checks every status.
func (s *Session) WantEverywhere(status int) {
	s.client.t.Helper()
	s.client.WantEverywhere(status, s.Request(http.MethodPost, RPC("ping", "")))
}

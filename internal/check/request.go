package check

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"maps"
	"mime"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/holdfast-mcp/holdfast/internal/jsonrpc"
	"github.com/holdfast-mcp/holdfast/internal/protocol"
	"github.com/holdfast-mcp/holdfast/internal/sse"
)

const (
	maxAnswer   = 32 << 20
	maxDocument = 1 << 20

	typeJSON   = "application/json"
	typeEvents = "text/event-stream"
)

// An answer is a response that has been read.
type answer struct {
	status int
	header http.Header
	// reply is the JSON-RPC response, if there was one. Otherwise body is what came.
	reply jsonrpc.Message
	body  string
	// progress counts the notifications of it that came first.
	progress                int
	firstProgress, finished time.Duration
}

func (a answer) accepted() bool { return a.status/100 == 2 }

func (a answer) String() string {
	text := a.body
	if failure, ok := errors.AsType[*jsonrpc.Error](a.reply.Err()); ok {
		text = fmt.Sprintf("error %d, %s", failure.Code, failure.Message)
	}
	if text == "" {
		return fmt.Sprint("HTTP ", a.status)
	}
	return fmt.Sprintf("HTTP %d: %s", a.status, text)
}

// result is that of a request that succeeded.
func (a answer) result() (jsonrpc.Object, error) {
	if !a.accepted() || a.reply.Result() == nil {
		return jsonrpc.Object{}, a.blame(requestFailed)
	}
	return jsonrpc.ParseObject(a.reply.Result())
}

// blame names the fault that the status stands for wherever it comes, or else otherwise.
func (a answer) blame(otherwise *fault) error {
	switch {
	case a.status/100 == 3:
		target, err := url.Parse(a.header.Get("Location"))
		if err != nil {
			return redirected.seen("HTTP %d", a.status)
		}
		return redirected.seen("HTTP %d to %s", a.status, withoutQuery(target))
	case a.status == http.StatusUnauthorized:
		return tokenRefused.seen("%v", a)
	case a.status == http.StatusForbidden:
		return forbidden.seen("%v", a)
	case a.status == http.StatusTooManyRequests:
		return rateLimited.seen("%v", a)
	case a.status >= http.StatusInternalServerError:
		return serverError.seen("%v", a)
	default:
		return otherwise.seen("%v", a)
	}
}

func (c *checker) newRequest(method string, params jsonrpc.Object) jsonrpc.Message {
	c.lastID++
	return jsonrpc.NewRequest(jsonrpc.Value(strconv.Itoa(c.lastID)), method, params.Encode())
}

func (c *checker) clientInfo() jsonrpc.Value {
	return jsonrpc.Object{}.With("name", jsonrpc.Quote("holdfast-check")).With("version", jsonrpc.Quote(c.Version)).Encode()
}

// credentials returns the headers that every request starts from.
func (c *checker) credentials() http.Header {
	header := http.Header{"User-Agent": {"holdfast-check/" + c.Version}}
	maps.Copy(header, c.Header)
	if c.Token != "" {
		header.Set("Authorization", "Bearer "+c.Token)
	}
	return header
}

// send follows no redirect, so credentials reach no other URL.
func (c *checker) send(ctx context.Context, method string, header http.Header, body []byte) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, method, c.URL.String(), bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header, request.Host = header.Clone(), header.Get("Host")
	request.Header.Set("Accept", typeJSON+", "+typeEvents)
	switch method {
	case http.MethodGet:
		request.Header.Set("Accept", typeEvents)
	case http.MethodPost:
		request.Header.Set("Content-Type", typeJSON)
	}
	response, err := c.transport.RoundTrip(request)
	if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted {
		return nil, certificateUntrusted.seen("%v", err)
	} else if err != nil {
		return nil, unreachable.seen("%v", err)
	}
	return response, nil
}

// post sends a message, and reads as far as its reply.
func (c *checker) post(ctx context.Context, header http.Header, message jsonrpc.Message) (answer, error) {
	return c.exchange(ctx, http.MethodPost, header, message.Encode(), message.ID())
}

func (c *checker) exchange(ctx context.Context, method string, header http.Header, body []byte, id jsonrpc.Value) (a answer, err error) {
	began := time.Now()
	ctx, cancel := context.WithTimeout(ctx, c.Timeout)
	defer cancel()
	ctx, connected := traceConnection(ctx)
	response, err := c.send(ctx, method, header, body)
	if err == nil {
		defer response.Body.Close()
		if session := response.Header.Get(protocol.HeaderSession); session != "" {
			c.secrets = append(c.secrets, session)
		}
		c.challenged = c.challenged || response.StatusCode == http.StatusUnauthorized
		a, err = read(response, id, began)
	}
	switch {
	case err != nil && connected.Load() && ctx.Err() != nil:
		return a, noAnswer.seen("no answer in %v", c.Timeout)
	case faultOf(err) == unreachable && connected.Load():
		return a, serverError.seen("the connection broke: %v", err)
	default:
		return a, err
	}
}

func traceConnection(ctx context.Context) (context.Context, *atomic.Bool) {
	connected := new(atomic.Bool)
	return httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { connected.Store(true) }}), connected
}

// read takes the reply to id from a response. With no id it leaves a stream unread.
func read(response *http.Response, id jsonrpc.Value, began time.Time) (answer, error) {
	a := answer{status: response.StatusCode, header: response.Header}
	if isStream(response) {
		if id == nil {
			return a, nil
		}
		err := a.readStream(response.Body, id, began)
		return a, err
	}
	body, err := io.ReadAll(io.LimitReader(response.Body, maxAnswer+1))
	if err != nil {
		return a, fmt.Errorf("the answer broke off: %w", err)
	}
	if len(body) > maxAnswer {
		return a, fmt.Errorf("the server %w", sse.TooLongError(maxAnswer))
	}
	message, err := jsonrpc.Parse(body)
	switch {
	case err != nil || message.Kind != jsonrpc.Response:
		a.body = string(bytes.TrimSpace(body))
	case message.IsError():
		a.reply = message
	case !bytes.Equal(message.ID(), id):
		a.body = fmt.Sprintf("a result for the id %s, not %s", message.ID(), id)
	case mediaType(response) != typeJSON:
		a.body = "a result whose Content-Type is not " + typeJSON
	default:
		a.reply = message
	}
	return a, nil
}

func (a *answer) readStream(body io.Reader, id jsonrpc.Value, began time.Time) error {
	events := sse.NewReader(body, maxAnswer, new(sse.Cursor))
	for {
		event, err := events.Next()
		if err != nil {
			return fmt.Errorf("before it replied, the server %w", err)
		}
		messages, _ := jsonrpc.ParseAll(event.Data) // clients pass over other events too
		for _, message := range messages {
			if message.Kind == jsonrpc.Response && bytes.Equal(message.ID(), id) {
				a.reply, a.finished = message, time.Since(began)
				return nil
			}
			if message.Method == "notifications/progress" {
				if a.progress++; a.progress == 1 {
					a.firstProgress = time.Since(began)
				}
			}
		}
	}
}

func isStream(response *http.Response) bool {
	return response.StatusCode == http.StatusOK && mediaType(response) == typeEvents
}

func mediaType(response *http.Response) string {
	name, _, _ := mime.ParseMediaType(response.Header.Get("Content-Type"))
	return name
}

package wire

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"
)

// reconnectPause keeps a crowd of clients from spinning while a host is away.
const reconnectPause = 200 * time.Millisecond

// ErrUnanswered says that a request drew no response, or a 503. It may have
// arrived all the same.
var ErrUnanswered = errors.New("the request went unanswered")

// KeepAlive makes the client keep up to that many idle connections to each host.
func (c *Client) KeepAlive(connections int) {
	c.transport = &http.Transport{MaxIdleConnsPerHost: connections}
	c.t.Cleanup(c.transport.CloseIdleConnections)
}

// Follow sends a message, or opens the standalone stream if body is empty. It
// hands each message of the response to receive, until that returns false. Like
// a real client it resumes a stream that breaks. It may be called from any
// goroutine.
func (s *Session) Follow(ctx context.Context, body string, receive func(data string) (more bool)) error {
	request := s.Request(http.MethodGet, body)
	if body != "" {
		request.Method = http.MethodPost
	}
	for {
		lastEventID, err := s.client.followOnce(ctx, request, receive)
		if !errors.Is(err, ErrUnanswered) {
			return err
		}
		if lastEventID != "" {
			request = s.Request(http.MethodGet, "")
			request.Header["Last-Event-Id"] = lastEventID
		}
		select {
		case <-time.After(reconnectPause):
		case <-ctx.Done():
			return ctx.Err()
		}
		if request.Method == http.MethodPost {
			return err
		}
	}
}

func (c *Client) followOnce(ctx context.Context, request Request, receive func(string) bool) (lastEventID string, err error) {
	response, body, err := c.send(ctx, request)
	if err != nil {
		return "", fmt.Errorf("%w: %w", ErrUnanswered, err)
	}
	defer body.Close()
	if !isSSE(response.Header) {
		text, err := io.ReadAll(body)
		switch {
		case err != nil || response.Status == http.StatusServiceUnavailable:
			return "", fmt.Errorf("%w: status %d: %s", ErrUnanswered, response.Status, text)
		case response.Status >= http.StatusMultipleChoices:
			return "", fmt.Errorf("%s got status %d: %s", request.Method, response.Status, text)
		}
		receive(string(text))
		return "", nil
	}
	for frame := range frames(body) {
		if frame.ID != "" {
			lastEventID = frame.ID
		}
		if frame.Data != "" && !receive(frame.Data) {
			if request.Method == http.MethodPost {
				_, _ = io.Copy(io.Discard, body) // only so that the connection is kept
			}
			return lastEventID, nil
		}
	}
	return lastEventID, fmt.Errorf("%w: the stream broke", ErrUnanswered)
}

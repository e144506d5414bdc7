package main

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"time"

	"golang.org/x/sync/errgroup"
)

// A stream is a session's open GET.
type stream struct {
	*client
	events io.Reader
}

// openStreams opens count sessions, the nth as user(n), and a GET for each.
func (l *lab) openStreams(s *server, count int, user func(n int) int) ([]*stream, error) {
	streams := make([]*stream, count)
	err := together(count, func(n int) error {
		c, err := s.connect(user(n))
		if err != nil {
			return err
		}
		c.body = nil
		response, err := c.send(http.MethodGet) //nolint:bodyclose // closing it would wait for its end
		if err != nil {
			return err
		}
		if response.StatusCode != http.StatusOK {
			return fmt.Errorf("GET got %s", response.Status)
		}
		streams[n] = &stream{c, response.Body}
		return nil
	})
	if err != nil {
		return nil, err
	}
	l.streams = append(l.streams, streams...)
	return streams, nil
}

// endsWithin reports whether the server ends the stream in that time.
func (s *stream) endsWithin(wait time.Duration) bool {
	_ = s.conn.SetReadDeadline(time.Now().Add(wait)) // if it is closed, the read says so
	_, err := io.Copy(io.Discard, s.events)
	return !errors.Is(err, os.ErrDeadlineExceeded)
}

// checkOpen fails if any of streams has ended. They cannot be read afterwards.
func checkOpen(streams []*stream) error {
	var group errgroup.Group
	for n, s := range streams {
		group.Go(func() error {
			if s.endsWithin(500 * time.Millisecond) {
				return fmt.Errorf("stream %d of %d has ended", n+1, len(streams))
			}
			return nil
		})
	}
	return group.Wait()
}

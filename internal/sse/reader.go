// Package sse reads server-sent events.
package sse

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"strconv"
	"time"

	"golang.org/x/net/http/httpguts"
)

// The names of MCP's events.
const (
	Message  = "message"
	Endpoint = "endpoint"
)

// lineOverhead is room for a line's field name and its end.
const lineOverhead = 16

// A TooLongError holds the limit that a message passed.
type TooLongError int

func (e TooLongError) Error() string {
	return fmt.Sprintf("sent a message over the limit of %d bytes", int(e))
}

// IsTooLong reports whether err is a [TooLongError].
func IsTooLong(err error) bool { return errors.As(err, new(TooLongError)) }

// An Event is one that has data.
type Event struct {
	Name string
	Data []byte
}

// A Cursor is what a stream has said about resuming it.
type Cursor struct {
	LastID string
	Retry  time.Duration
}

// A Reader reads server-sent events.
type Reader struct {
	lines  *bufio.Scanner
	limit  int
	cursor *Cursor
	// searched is how much of an unfinished line is known to hold no line end.
	searched int
	afterCR  bool
	// begun is false until the first line, which alone may have a byte order mark.
	begun bool
}

// NewReader reads events of up to limit bytes, and keeps at up to date.
func NewReader(stream io.Reader, limit int, at *Cursor) *Reader {
	r := &Reader{lines: bufio.NewScanner(stream), limit: limit, cursor: at}
	r.lines.Buffer(nil, limit+lineOverhead)
	r.lines.Split(r.splitLine)
	return r
}

// Next returns an event that has data, which the caller owns. The cursor moves
// only past whole events, so one that was cut short is sent again.
func (r *Reader) Next() (Event, error) {
	var e Event
	id := r.cursor.LastID
	for r.lines.Scan() {
		line := r.lines.Bytes()
		if !r.begun {
			line, r.begun = bytes.TrimPrefix(line, []byte("\uFEFF")), true
		}
		if len(line) == 0 {
			r.cursor.LastID = id
			if len(bytes.TrimSpace(e.Data)) > 0 {
				return Event{cmp.Or(e.Name, Message), e.Data[:len(e.Data)-1]}, nil
			}
			e = Event{}
			continue
		}
		field, value, _ := bytes.Cut(line, []byte(":"))
		value = bytes.TrimPrefix(value, []byte(" "))
		switch string(field) {
		case "data":
			if len(e.Data)+len(value) > r.limit {
				return Event{}, TooLongError(r.limit)
			}
			e.Data = append(append(e.Data, value...), '\n')
		case "event":
			e.Name = string(value)
		case "id":
			if text := string(value); httpguts.ValidHeaderFieldValue(text) {
				id = text
			}
		case "retry":
			if milliseconds, err := strconv.ParseUint(string(value), 10, 32); err == nil {
				r.cursor.Retry = time.Duration(milliseconds) * time.Millisecond
			}
		}
	}
	if errors.Is(r.lines.Err(), bufio.ErrTooLong) {
		return Event{}, TooLongError(r.limit)
	}
	return Event{}, fmt.Errorf("ended its stream: %w", cmp.Or(r.lines.Err(), io.EOF))
}

// splitLine ends a line at CR, LF or both, without waiting to see which.
func (r *Reader) splitLine(data []byte, _ bool) (advance int, line []byte, _ error) {
	start := 0
	if r.afterCR && bytes.HasPrefix(data, []byte("\n")) {
		start = 1
	}
	from := max(start, r.searched)
	found := bytes.IndexAny(data[from:], "\r\n")
	if found < 0 {
		r.searched = len(data)
		return 0, nil, nil
	}
	end := from + found
	r.searched, r.afterCR = 0, data[end] == '\r'
	return end + 1, data[start:end], nil
}

package remote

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

const (
	eventMessage  = "message"
	eventEndpoint = "endpoint"
	// lineOverhead is room for a line's field name and its end.
	lineOverhead = 16
)

// A tooLongError holds the limit that a message passed.
type tooLongError int

func (e tooLongError) Error() string {
	return fmt.Sprintf("sent a message over the limit of %d bytes", int(e))
}

func isTooLong(err error) bool { return errors.As(err, new(tooLongError)) }

type event struct {
	name string
	data []byte
}

// A cursor is what a stream has said about resuming it.
type cursor struct {
	lastID string
	retry  time.Duration
}

// An eventReader reads server-sent events.
type eventReader struct {
	lines  *bufio.Scanner
	limit  int
	cursor *cursor
	// searched is how much of an unfinished line is known to hold no line end.
	searched int
	afterCR  bool
}

func newEventReader(stream io.Reader, limit int, at *cursor) *eventReader {
	r := &eventReader{lines: bufio.NewScanner(stream), limit: limit, cursor: at}
	r.lines.Buffer(nil, limit+lineOverhead)
	r.lines.Split(r.splitLine)
	return r
}

// next returns an event that has data, which the caller owns. The cursor moves
// only past whole events, so one that was cut short is sent again.
func (r *eventReader) next() (event, error) {
	var e event
	id := r.cursor.lastID
	for r.lines.Scan() {
		line := bytes.TrimPrefix(r.lines.Bytes(), []byte("\uFEFF"))
		if len(line) == 0 {
			r.cursor.lastID = id
			if len(bytes.TrimSpace(e.data)) > 0 {
				return event{cmp.Or(e.name, eventMessage), e.data[:len(e.data)-1]}, nil
			}
			e = event{}
			continue
		}
		field, value, _ := bytes.Cut(line, []byte(":"))
		value = bytes.TrimPrefix(value, []byte(" "))
		switch string(field) {
		case "data":
			if len(e.data)+len(value) > r.limit {
				return event{}, tooLongError(r.limit)
			}
			e.data = append(append(e.data, value...), '\n')
		case "event":
			e.name = string(value)
		case "id":
			if text := string(value); httpguts.ValidHeaderFieldValue(text) {
				id = text
			}
		case "retry":
			if milliseconds, err := strconv.ParseUint(string(value), 10, 32); err == nil {
				r.cursor.retry = time.Duration(milliseconds) * time.Millisecond
			}
		}
	}
	if errors.Is(r.lines.Err(), bufio.ErrTooLong) {
		return event{}, tooLongError(r.limit)
	}
	return event{}, fmt.Errorf("ended its stream: %w", cmp.Or(r.lines.Err(), io.EOF))
}

// splitLine ends a line at CR, LF or both, without waiting to see which.
func (r *eventReader) splitLine(data []byte, _ bool) (advance int, line []byte, _ error) {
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

// Package reply writes HTTP responses, whole or as server-sent events, under
// deadlines that cut off a client that has stopped reading.
package reply

import (
	"net/http"
	"slices"
	"strconv"
	"time"
)

// The media types of MCP.
const (
	JSON        = "application/json"
	EventStream = "text/event-stream"
)

// A client must take each piece in time, however large the whole is.
const (
	pieceSize    = 256 << 10
	pieceTimeout = 30 * time.Second
)

// Whole sends a complete response. If that fails there is nobody to tell.
func Whole(w http.ResponseWriter, status int, contentType string, body []byte) {
	w.Header().Set("Content-Type", contentType)
	w.Header().Set("Content-Length", strconv.Itoa(len(body)))
	w.WriteHeader(status)
	_ = write(w, body)
}

// write leaves the last deadline set, to cover the flush that follows.
func write(w http.ResponseWriter, data []byte) error {
	for piece := range slices.Chunk(data, pieceSize) {
		setWriteDeadline(w, time.Now().Add(pieceTimeout))
		if _, err := w.Write(piece); err != nil {
			return err
		}
	}
	return nil
}

func setWriteDeadline(w http.ResponseWriter, deadline time.Time) {
	_ = http.NewResponseController(w).SetWriteDeadline(deadline) // a broken connection fails the write too
}

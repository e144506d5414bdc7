package reply

import (
	"net/http"
	"sync"
	"time"
)

const (
	greeting  = ": connected\nretry: 3000\n\n"
	heartbeat = ": heartbeat\n\n"
)

// An Event is one server-sent event. With an id and no message it is a priming
// event, which only gives the client a place to resume from.
type Event struct {
	ID string
	// Message is one line of JSON.
	Message []byte
}

// A Stream is an open SSE response. It sends its heartbeats from a timer, so
// they go on whatever its handler waits for.
type Stream struct {
	interval time.Duration

	mu        sync.Mutex
	w         http.ResponseWriter // nil once closed
	timer     *time.Timer
	err       error
	resumable bool
}

// Open sends the headers and a first frame at once. With a positive interval,
// the stream is never silent for longer. Close it before the handler returns.
func Open(w http.ResponseWriter, interval time.Duration) *Stream {
	w.Header().Set("Content-Type", EventStream)
	w.Header().Set("Cache-Control", "no-cache, no-transform")
	w.Header().Set("X-Accel-Buffering", "no")
	s := &Stream{w: w, interval: interval}
	s.mu.Lock()
	defer s.mu.Unlock()
	if interval > 0 {
		s.timer = time.AfterFunc(interval, s.beat)
	}
	s.flushLocked([]byte(greeting))
	return s
}

func (s *Stream) beat() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.flushLocked([]byte(heartbeat))
}

// Send writes and flushes events. After one failure every Send fails.
func (s *Stream) Send(events ...Event) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	var frames []byte
	for _, event := range events {
		if event.ID != "" {
			frames = append(append(append(frames, "id: "...), event.ID...), '\n')
			s.resumable = true
		}
		if len(event.Message) > 0 {
			frames = append(frames, "event: message\n"...)
		}
		frames = append(append(append(frames, "data: "...), event.Message...), "\n\n"...)
	}
	s.flushLocked(frames)
	return s.err
}

// Resumable reports whether the client has been sent an event id.
func (s *Stream) Resumable() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.resumable
}

func (s *Stream) flushLocked(frames []byte) {
	if s.w == nil || s.err != nil || len(frames) == 0 {
		return
	}
	if s.err = write(s.w, frames); s.err == nil {
		s.err = http.NewResponseController(s.w).Flush()
	}
	if s.err != nil {
		return
	}
	// Under HTTP/2 a deadline ends even a stream that is not being written to.
	setWriteDeadline(s.w, time.Time{})
	if s.timer != nil {
		s.timer.Reset(s.interval)
	}
}

// Close returns once nothing more will be written.
func (s *Stream) Close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.timer != nil {
		s.timer.Stop()
	}
	if s.err == nil {
		setWriteDeadline(s.w, time.Now().Add(pieceTimeout)) // for the response's last bytes
	}
	s.w = nil
}

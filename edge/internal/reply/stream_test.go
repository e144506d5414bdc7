package reply

import (
	"net/http/httptest"
	"testing"
	"testing/synctest"
	"time"
)

func TestHeartbeatsFillSilenceUntilClose(t *testing.T) {
	const event = "event: message\ndata: {}\n\n"
	for interval, want := range map[time.Duration]string{
		15 * time.Second: greeting + event + heartbeat + heartbeat,
		-1:               greeting + event,
	} {
		synctest.Test(t, func(t *testing.T) {
			w := httptest.NewRecorder()
			stream := Open(w, interval)
			if !w.Flushed {
				t.Error("the first frame was not flushed")
			}
			time.Sleep(14 * time.Second)
			if err := stream.Send(Event{Message: []byte("{}")}); err != nil {
				t.Fatal(err)
			}
			time.Sleep(44 * time.Second)
			stream.Close()
			time.Sleep(time.Minute)
			if got := w.Body.String(); got != want {
				t.Errorf("every %v: got %q, want %q", interval, got, want)
			}
		})
	}
}

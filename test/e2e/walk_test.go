package e2e

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/holdfast-mcp/holdfast/test/internal/stack"
	"github.com/holdfast-mcp/holdfast/test/internal/wait"
	"github.com/holdfast-mcp/holdfast/test/internal/wire"
)

const toolsChanged = "notifications/tools/list_changed"

// TestTwelveStepWalk is a session's whole life. In the cluster, the steps
// alternate between the edges.
func TestTwelveStepWalk(t *testing.T) {
	t.Parallel()
	stack.Each(t, stack.Options{}, func(t *testing.T, s *stack.Stack) {
		client := s.User(t, "alice")
		id := client.Do(wire.Initialize(wire.Latest)).Want(http.StatusOK).SessionID()
		if id == "" {
			t.Fatal("initialize issued no session")
		}
		session := client.Join(id)
		session.Post(wire.Initialized).Want(http.StatusAccepted)
		if list := session.Post(wire.RPC("tools/list", "")).Want(http.StatusOK).Reply(); !strings.Contains(string(list.Result), `"echo"`) {
			t.Fatalf("tools/list gave %s", list.Raw)
		}

		stream := session.Listen()
		if first := stream.Frame(); first.Comment != "connected" || first.Retry != "3000" {
			t.Errorf("the first frame is %+v", first)
		}
		for i := range 3 {
			if got, want := session.Call("echo", fmt.Sprintf(`{"text":"call %d"}`, i)), fmt.Sprint("call ", i); got != want {
				t.Errorf("echo gave %q, want %q", got, want)
			}
		}
		awaitAnnouncement(t, session, stream)

		stream.Close()
		stream = session.Resume(stream.LastEventID)
		awaitAnnouncement(t, session, stream)

		session.Delete().Want(http.StatusNoContent)
		stream.Rest()
		client.WantEverywhere(http.StatusNotFound, session.Request(http.MethodGet, ""))
	})
}

// awaitAnnouncement has the server announce a change, and reads it from stream.
// Until the dispatcher has heard of the GET, it uses the call's own stream.
func awaitAnnouncement(t *testing.T, session *wire.Session, stream *wire.Stream) {
	t.Helper()
	wait.Eventually(t, "the announcement is left to the GET", func() bool {
		return len(session.Post(wire.Tool("notify", "")).Want(http.StatusOK).Messages()) == 1
	})
	if got := stream.Message(); got.Method != toolsChanged {
		t.Fatalf("the GET delivered %s", got.Raw)
	}
}

func TestRolesStartInAnyOrder(t *testing.T) {
	t.Parallel()
	s := stack.Cluster(t, stack.Options{Unstarted: true})
	for _, p := range slices.Backward(s.Processes) {
		p.Launch(t)
		p.Log.Await(t, "listening")
	}
	for _, p := range s.Processes {
		p.AwaitReady(t)
	}
	if got := s.User(t, "alice").Open().Call("echo", `{"text":"up"}`); got != "up" {
		t.Errorf("echo gave %q", got)
	}
}

package e2e

import (
	"bytes"
	"errors"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"go.etcd.io/bbolt"

	"github.com/holdfast-mcp/holdfast/test/internal/stack"
	"github.com/holdfast-mcp/holdfast/test/internal/wire"
)

func TestBadInputInRequests(t *testing.T) {
	t.Parallel()
	const maxBody, parseError, invalidRequest = 16 << 20, -32700, -32600
	s := stack.Serve(t, stack.Options{NoCommand: true})
	session := s.User(t, "alice").Open()
	session.Call("counter", "")

	for body, code := range map[string]int{
		`{"jsonrpc":"2.0","id":1,`:      parseError,
		wire.Tool("counter", "") + "]":  parseError,
		`{"jsonrpc":"2.0","method":17}`: invalidRequest,
	} {
		if reply := session.Post(body).Want(http.StatusBadRequest).Reply(); reply.Error == nil || reply.Error.Code != code {
			t.Errorf("%s was answered with %s, want the code %d", body, reply.Raw, code)
		}
	}
	deep := wire.Tool("counter", strings.Repeat("[", 600)+strings.Repeat("]", 600))
	statusWantRefusal(t, session.Post(deep), http.StatusBadRequest, "512")
	large := wire.Tool("counter", "") + strings.Repeat(" ", maxBody)
	statusWantRefusal(t, session.Post(large), http.StatusRequestEntityTooLarge, "--max-body")

	if count := session.Call("counter", ""); count != "2" {
		t.Errorf("the counter is at %s, want 2", count)
	}
}

// The subtests take turns with one data folder, which must come through them all.
func TestBadInputAtStart(t *testing.T) {
	t.Parallel()
	s := stack.Serve(t, stack.Options{NoCommand: true})
	serve := s.Processes[0]
	session := s.User(t, "alice").Open()
	session.Call("counter", "")

	t.Run("locked folder", func(t *testing.T) {
		ports := []string{"--listen", stack.Reserve(t), "--admin-listen", stack.Reserve(t), "--grpc-listen", stack.Reserve(t)}
		badInputWantNoStart(t, s, ports, serve.Data, "locked", "another Holdfast")
		s.Admin(t, "token", "list")
	})
	serve.Stop(t)

	t.Run("missing command", func(t *testing.T) {
		for _, command := range []string{"no-such-mcp-server", filepath.Join(t.TempDir(), "server")} {
			badInputWantNoStart(t, s, []string{"--", command}, command)
		}
	})
	for _, flag := range []string{"--listen", "--admin-listen", "--grpc-listen"} {
		t.Run("port in use/"+flag, func(t *testing.T) {
			address := stack.Reserve(t)
			taken, err := net.Listen("tcp", address)
			if err != nil {
				t.Fatal(err)
			}
			defer taken.Close()
			badInputWantNoStart(t, s, []string{flag, address}, flag, address, "in use")
		})
	}
	for _, file := range []string{"auth.db", "session-local.db"} {
		path := filepath.Join(serve.Data, file)
		t.Run("overwritten/"+file, func(t *testing.T) {
			badInputSpoil(t, s, path, "damaged", func() error { return os.WriteFile(path, bytes.Repeat([]byte("junk"), 1<<14), 0o600) })
		})
		t.Run("cut short/"+file, func(t *testing.T) {
			badInputSpoil(t, s, path, "damaged", func() error { return os.Truncate(path, int64(3*os.Getpagesize())) })
		})
		t.Run("newer/"+file, func(t *testing.T) {
			badInputSpoil(t, s, path, "newer Holdfast", func() error { return badInputStampNewer(path) })
		})
	}

	serve.Start(t)
	if count := session.Call("counter", ""); count != "2" {
		t.Errorf("the counter is at %s, want 2", count)
	}
}

// badInputWantNoStart checks that serve, given args too, fails and names the causes.
func badInputWantNoStart(t *testing.T, s *stack.Stack, args []string, causes ...string) {
	t.Helper()
	result := s.Run(t, slices.Concat(s.Processes[0].Args, args)...)
	if result.ExitCode != 1 || result.Stdout != "" {
		t.Errorf("got exit code %d and output %q, want 1 and none", result.ExitCode, result.Stdout)
	}
	for _, cause := range causes {
		if !strings.Contains(result.Stderr, cause) {
			t.Errorf("the message does not name %q: %s", cause, result.Stderr)
		}
	}
}

// badInputSpoil checks that a spoiled file is refused and left as it is, and
// then puts the good one back.
func badInputSpoil(t *testing.T, s *stack.Stack, path, cause string, spoil func() error) {
	t.Helper()
	read := func() []byte {
		content, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		return content
	}
	good := read()
	if err := spoil(); err != nil {
		t.Fatal(err)
	}
	spoiled := read()
	badInputWantNoStart(t, s, nil, path, cause)
	if !bytes.Equal(read(), spoiled) {
		t.Error("the refused file was changed")
	}
	if err := os.WriteFile(path, good, 0o600); err != nil {
		t.Fatal(err)
	}
}

func badInputStampNewer(path string) error {
	db, err := bbolt.Open(path, 0o600, nil)
	if err != nil {
		return err
	}
	err = db.Update(func(tx *bbolt.Tx) error { return tx.Bucket([]byte("format")).Put([]byte("version"), []byte("999")) })
	return errors.Join(err, db.Close())
}

//go:build interop

package interop

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/holdfast-mcp/holdfast/test/internal/stack"
)

var (
	grpcurlLine = regexp.MustCompile(`(?m)^grpcurl .*$`)
	// bearerWord finds the shell word that stands for the admin token.
	bearerWord = regexp.MustCompile(`Bearer "(.+) -d `)
)

func TestGrpcurlCommandsRunAsWritten(t *testing.T) {
	t.Parallel()
	need(t, "grpcurl")
	manual, err := os.ReadFile(filepath.Join(stack.Root(), "docs", "operations.md"))
	if err != nil {
		t.Fatal(err)
	}

	stack.Each(t, stack.Options{}, func(t *testing.T, s *stack.Stack) {
		session := s.User(t, "alice").Open()
		location := s.Locate(t, session.ID)

		printed := grpcurlLine.FindString(s.Admin(t, "shards", "locate", session.ID))
		wantOutput(t, s, printed, `"subject": "alice"`)
		adminToken := bearerWord.FindStringSubmatch(printed)
		if adminToken == nil {
			t.Fatal("shards locate printed no admin token")
		}

		// What each documented command prints, by its last word.
		wants := map[string]string{
			"list": "holdfast.session.v1.SessionService",
			"holdfast.session.v1.SessionService/GetSession": `"subject": "alice"`,
			"holdfast.session.v1.SessionService/ReadEvents": "{}", // The session has logged no event.
			"holdfast.session.v1.SessionService/GetSlots":   fmt.Sprintf(`"name": %q`, location.Shard.Name),
		}
		documented := grpcurlLine.FindAllString(string(manual), -1)
		if len(documented) != len(wants) {
			t.Fatalf("the manual has %d grpcurl commands, want %d", len(documented), len(wants))
		}
		for _, command := range documented {
			want, ok := wants[command[strings.LastIndex(command, " ")+1:]]
			if !ok {
				t.Fatalf("no output is known for %s", command)
			}
			for _, name := range []string{session.ID, location.Handle} {
				variables := fmt.Sprintf("ADMIN_TOKEN=%s SHARD=%s SESSION=%s\n", adminToken[1], location.Shard.Address, name)
				wantOutput(t, s, variables+command, want)
			}
		}
	})
}

func wantOutput(t *testing.T, s *stack.Stack, script, want string) {
	t.Helper()
	if result := s.Shell(t, script); result.ExitCode != 0 || !strings.Contains(result.Stdout, want) {
		t.Errorf("%s\nexited with %d, and should print %s:\n%s%s", script, result.ExitCode, want, result.Stdout, result.Stderr)
	}
}

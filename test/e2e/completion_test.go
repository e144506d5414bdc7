package e2e

import (
	"slices"
	"strings"
	"testing"

	"github.com/holdfast-mcp/holdfast/internal/ident"
	"github.com/holdfast-mcp/holdfast/test/internal/stack"
)

func TestCompletionAsksTheCluster(t *testing.T) {
	t.Parallel()
	s := stack.Serve(t, stack.Options{NoCommand: true})
	token, revoked := s.NewToken(t, "alice"), s.NewToken(t, "bob")
	s.Admin(t, "token", "revoke", revoked.ID)
	session := s.Client(t, token).Open()
	handle := string(ident.SessionHandle(session.ID))

	for line, want := range map[string][]string{
		"sessions show ":                       {handle},
		"sessions drop " + handle[:3]:          {handle},
		"sessions drop z":                      nil,
		"shards locate ":                       {handle},
		"shards remove --force ":               {s.Locate(t, session.ID).Shard.Name},
		"token revoke " + token.ID[:8]:         {token.ID},
		"token revoke " + revoked.ID[:8]:       nil,
		"sessions show --admin-token mistake ": nil,
	} {
		offered := strings.Fields(s.Admin(t, append([]string{"__completeNoDesc"}, strings.Split(line, " ")...)...))
		if got := offered[:len(offered)-1]; !slices.Equal(got, want) { // the last is a directive to the shell
			t.Errorf("%q completes to %q, want %q", line, got, want)
		}
	}
	for _, shell := range []string{"bash", "zsh", "fish", "powershell"} {
		if script := s.Admin(t, "completion", shell); !strings.Contains(script, "__complete") {
			t.Errorf("the script for %s does not ask the command: %.80q", shell, script)
		}
	}
}

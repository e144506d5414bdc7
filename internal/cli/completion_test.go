package cli

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/spf13/cobra"
)

// wantCompletions presses Tab at the end of line, as the shells' scripts do.
func wantCompletions(t *testing.T, line, want string, directive cobra.ShellCompDirective) {
	t.Helper()
	var got strings.Builder
	root := newRoot(Options{})
	root.SetOut(&got)
	root.SetErr(io.Discard)
	root.SetArgs(append([]string{cobra.ShellCompRequestCmd}, strings.Split(line, " ")...))
	if err := root.ExecuteContext(t.Context()); err != nil {
		t.Fatal(err)
	}
	if want = fmt.Sprintf("%s:%d\n", want, directive); got.String() != want {
		t.Errorf("%q completes to %q, want %q", line, got.String(), want)
	}
}

func TestCompletionOfChoicesAndPaths(t *testing.T) {
	for line, want := range map[string]string{
		"sessions mode ":       "on\noptional\noff\n",
		"sessions mode on ":    "",
		"serve --isolation ":   "session\nuser\nshared\n",
		"edge --log-level ":    "debug\ninfo\nwarn\nerror\n",
		"auth --log-format ":   "text\njson\n",
		"serve --session-ttl ": "",
		"token list ":          "",
		"refusals capture ":    "on\noff\n",
	} {
		wantCompletions(t, line, want, cobra.ShellCompDirectiveNoFileComp)
	}
	for _, line := range []string{"serve --config ", "token list --secret-file ", "serve -- ./server ", "dispatch --auth a:1 -- "} {
		wantCompletions(t, line, "", cobra.ShellCompDirectiveDefault)
	}
	for _, line := range []string{"serve --data ", "backup ", "restore "} {
		wantCompletions(t, line, "", cobra.ShellCompDirectiveFilterDirs)
	}
}

func TestCompletionKeepsWhatOthersWroteAsText(t *testing.T) {
	admin := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, `{"clients": [{"id": "c1", "name": "a\nb\t\u001b[2J"}, {"id": "$(id)"}, {"id": "--force"}]}`)
	}))
	defer admin.Close()
	line := "client delete --admin-token t --admin " + admin.URL + " "
	wantCompletions(t, line, "c1\t"+`"a\nb\t\x1b[2J"`+"\n", cobra.ShellCompDirectiveNoFileComp)
	admin.Close()
	wantCompletions(t, line, "", cobra.ShellCompDirectiveNoFileComp)
}

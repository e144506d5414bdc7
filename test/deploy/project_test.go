//go:build deploy

package deploy

import (
	"crypto/rand"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/holdfast-mcp/holdfast/test/internal/stack"
	"github.com/holdfast-mcp/holdfast/test/internal/wire"
)

// A project is a copy of the repository, and the Compose project that runs from it.
type project struct {
	dir, name string
	variables []string
}

// newProject copies what a clone would have. The stack is down when the test ends.
func newProject(t *testing.T) *project {
	t.Helper()
	p := &project{dir: t.TempDir(), name: "holdfast-test-" + strings.ToLower(rand.Text()[:8])}
	clone := exec.Command("sh", "-c", `git ls-files -z | xargs -0 cp --parents --target-directory "$0"`, p.dir)
	clone.Dir = stack.Root()
	run(t, clone)
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(p.compose(t, "logs", "--tail", "20"))
		}
		p.compose(t, "down", "--volumes", "--remove-orphans")
	})
	return p
}

func (p *project) command(args ...string) *exec.Cmd {
	cmd := exec.Command("docker", append([]string{"compose", "--project-name", p.name}, args...)...)
	cmd.Dir, cmd.Env = p.dir, append(os.Environ(), p.variables...)
	return cmd
}

func (p *project) compose(t *testing.T, args ...string) string {
	t.Helper()
	return run(t, p.command(args...))
}

var upArgs = []string{"up", "--build", "--wait", "--wait-timeout", "300"}

// up builds and starts the stack with these variables, and waits until it is healthy.
func (p *project) up(t *testing.T, variables ...string) {
	t.Helper()
	p.variables = variables
	p.compose(t, upArgs...)
}

func (p *project) holdfast(t *testing.T, args ...string) string {
	t.Helper()
	return p.compose(t, append([]string{"exec", "-T", "edge", "holdfast"}, args...)...)
}

func (p *project) user(t *testing.T, subject string) *wire.Client {
	t.Helper()
	return wire.NewClient(t, p.holdfast(t, "token", "create", "--subject", subject), "127.0.0.1:8080")
}

// inspect formats each running container.
func (p *project) inspect(t *testing.T, format string) []string {
	t.Helper()
	return lines(docker(t, append([]string{"inspect", "--format", format}, lines(p.compose(t, "ps", "--quiet"))...)...))
}

func docker(t *testing.T, args ...string) string {
	t.Helper()
	return run(t, exec.Command("docker", args...))
}

func (p *project) path(name string) string { return filepath.Join(p.dir, name) }

// run returns the output of a command that must succeed.
func run(t *testing.T, cmd *exec.Cmd) string {
	t.Helper()
	var stderr strings.Builder
	cmd.Stderr = &stderr
	stdout, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s%s", cmd, err, &stderr, stdout)
	}
	return strings.TrimSpace(string(stdout))
}

func lines(text string) []string {
	return strings.FieldsFunc(text, func(r rune) bool { return r == '\n' })
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

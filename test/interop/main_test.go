//go:build interop

// Package interop tests Holdfast with other people's programs: the TypeScript
// SDK's client, a server from npm, and grpcurl. It needs Node 22 and grpcurl on
// the PATH, and "npm ci" to have run in this folder.
package interop

import (
	"os/exec"
	"testing"

	"github.com/holdfast-mcp/holdfast/test/internal/stack"
)

func TestMain(m *testing.M) { stack.Main(m) }

// need fails the test unless program is installed: a skip would pass unseen.
func need(t *testing.T, program string) {
	t.Helper()
	if _, err := exec.LookPath(program); err != nil {
		t.Fatal(err)
	}
}

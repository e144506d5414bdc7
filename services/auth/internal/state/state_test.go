package state

import (
	"path/filepath"
	"testing"

	"github.com/holdfast-mcp/holdfast/internal/replica"
)

func openAlone(t *testing.T) *Store {
	t.Helper()
	member, err := Open(filepath.Join(t.TempDir(), "auth.db"), replica.Config{})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = member.Close() })
	file, err := member.Lead(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	return file
}

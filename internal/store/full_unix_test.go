//go:build unix

package store_test

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"go.etcd.io/bbolt"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/holdfast-mcp/holdfast/internal/store"
)

// After a failed commit, bbolt has to search the file for its free pages again.
func TestFullDiskFailsWritesAndLosesNothing(t *testing.T) {
	good := filled(t, format)
	path := filepath.Join(t.TempDir(), "test.db")
	check(t, os.WriteFile(path, good, 0o600))
	s, err := store.Open(path, format, putWord)
	check(t, err)
	defer s.Close()

	var roomy syscall.Rlimit
	check(t, syscall.Getrlimit(syscall.RLIMIT_FSIZE, &roomy))
	makeRoom := func() { check(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &roomy)) }
	defer makeRoom()
	full := roomy
	full.Cur = 1 << 20
	check(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &full))

	write := func(n int) error {
		_, err := s.Apply(t.Context(), wrapperspb.String(strconv.Itoa(n)+strings.Repeat(".", 30000)))
		return err
	}
	written := 0
	for ; write(written) == nil; written++ {
		if written == 100 {
			t.Fatal("the file outgrew its limit")
		}
	}
	makeRoom()
	check(t, write(-1))
	check(t, s.Close())

	s, err = store.Open(path, format, putWord)
	check(t, err)
	defer s.Close()
	check(t, s.View(func(tx *bbolt.Tx) error {
		if got, want := tx.Bucket(bucket).Stats().KeyN, filledWords+written+1; got != want {
			t.Errorf("the file has %d words, want %d", got, want)
		}
		return nil
	}))
}

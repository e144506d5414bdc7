package store_test

import (
	"bytes"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"go.etcd.io/bbolt"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/holdfast-mcp/holdfast/internal/store"
)

const filledWords = 5000

// filled returns the bytes of a file of many pages.
func filled(t *testing.T, format store.Format) []byte {
	path := filepath.Join(t.TempDir(), "test.db")
	s, err := store.Open(path, format, func(tx *bbolt.Tx, _ *wrapperspb.StringValue) (int, error) {
		for i := range filledWords {
			if _, err := putWord(tx, wrapperspb.String("word "+strconv.Itoa(i))); err != nil {
				return 0, err
			}
		}
		return 0, nil
	})
	check(t, err)
	_, err = s.Apply(t.Context(), nil)
	check(t, err)
	check(t, s.Close())
	return readFile(t, path)
}

func foreign(t *testing.T, options *bbolt.Options) []byte {
	path := filepath.Join(t.TempDir(), "foreign.db")
	db, err := bbolt.Open(path, 0o600, options)
	check(t, err)
	check(t, db.Update(func(tx *bbolt.Tx) error {
		_, err := tx.CreateBucket([]byte("theirs"))
		return err
	}))
	check(t, db.Close())
	return readFile(t, path)
}

func readFile(t *testing.T, path string) []byte {
	data, err := os.ReadFile(path)
	check(t, err)
	return data
}

func wantRefused(t *testing.T, path, cause string) {
	t.Helper()
	before := readFile(t, path)
	if _, err := store.Open(path, format, putWord); err == nil || !strings.Contains(err.Error(), cause) || !strings.Contains(err.Error(), path) {
		t.Errorf("got %v, want the path and %q", err, cause)
	}
	if !bytes.Equal(readFile(t, path), before) {
		t.Error("the file was changed")
	}
}

func TestBadFileIsRefusedAndLeftAsItIs(t *testing.T) {
	good, page := filled(t, format), os.Getpagesize()
	wiped := func(from, to int) []byte {
		data := bytes.Clone(good)
		clear(data[from:to])
		return data
	}
	middle := bytes.Index(good, []byte("word 2500")) / page * page
	// A branch page has each leaf's first key, with nothing between them.
	branchKey := regexp.MustCompile(`word \d{3}[0-8]word \d{4}word \d{4}word `).FindIndex(good)[0]
	misleading := bytes.Clone(good)
	misleading[branchKey+len("word 123")]++
	for name, tc := range map[string]struct {
		data  []byte
		cause string
	}{
		"text":                  {[]byte("not a database"), "damaged"},
		"no headers":            {wiped(0, 2*page), "damaged"},
		"only headers":          {wiped(2*page, len(good)), "damaged"},
		"one page wiped":        {wiped(middle, middle+page), "damaged"},
		"one key changed":       {bytes.ReplaceAll(good, []byte("word 2500"), []byte("word 9500")), "damaged"},
		"branch key changed":    {misleading, "damaged"},
		"cut to one page":       {good[:page], "damaged"},
		"cut in the middle":     {good[:middle], "damaged"},
		"newer":                 {filled(t, store.Format{Kind: "test", Version: 3, Buckets: format.Buckets}), "newer Holdfast"},
		"another role's":        {filled(t, store.Format{Kind: "other", Version: 1, Buckets: format.Buckets}), "not a Holdfast test file"},
		"foreign":               {foreign(t, nil), "not a Holdfast test file"},
		"foreign, no free list": {foreign(t, &bbolt.Options{NoFreelistSync: true}), "not a Holdfast test file"},
	} {
		t.Run(name, func(t *testing.T) {
			path := filepath.Join(t.TempDir(), "test.db")
			check(t, os.WriteFile(path, tc.data, 0o600))
			wantRefused(t, path, tc.cause)
		})
	}
}

func TestLockedFileIsRefused(t *testing.T) {
	path := filepath.Join(t.TempDir(), "test.db")
	s, err := store.Open(path, format, putWord)
	check(t, err)
	defer s.Close()
	wantRefused(t, path, "locked")
}

func TestDamageToAnOpenFileIsAnError(t *testing.T) {
	good, page := filled(t, format), os.Getpagesize()
	path := filepath.Join(t.TempDir(), "test.db")
	check(t, os.WriteFile(path, good, 0o600))
	s, err := store.Open(path, format, putWord)
	check(t, err)
	defer s.Close()

	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	check(t, err)
	defer file.Close()
	_, err = file.WriteAt(make([]byte, page), int64(bytes.Index(good, []byte("word 2500"))/page*page))
	check(t, err)

	if _, err := s.Apply(t.Context(), wrapperspb.String("word 2500")); err == nil {
		t.Error("a write to the damaged page succeeded")
	}
	if err := s.Snapshot(func(io.ReadSeeker) error { return nil }); err == nil || !strings.Contains(err.Error(), "damaged") {
		t.Errorf("a snapshot gave %v, want it refused as damaged", err)
	}
	_, err = s.Apply(t.Context(), wrapperspb.String("word 9999"))
	check(t, err)
}

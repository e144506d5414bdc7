package store

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"go.etcd.io/bbolt"
	"google.golang.org/protobuf/proto"

	"github.com/holdfast-mcp/holdfast/internal/fault"
	"github.com/holdfast-mcp/holdfast/internal/telemetry"
)

// appliedKey holds the index of the last entry of a log that the file reflects.
var appliedKey = []byte("applied")

// An Entry is a command at its place in a log, and then what came of it.
type Entry[C proto.Message, R any] struct {
	Index   uint64
	Command C
	Result  R
	Err     error
}

// Replay applies the entries that the file does not have yet, and records that
// it has all up to through, in one transaction.
//
// A command that fails would fail on any copy, and gets its error. A failure of
// this copy alone, such as a full disk or a damaged page, is returned instead,
// and the same entries must be replayed before any later ones.
func (s *Store[C, R]) Replay(entries []*Entry[C, R], through uint64) error {
	s.replaying.Lock()
	defer s.replaying.Unlock()
	began := time.Now()
	for {
		failed := -1
		err := guard(func() error {
			return s.update(func(tx *bbolt.Tx) error {
				applied := appliedIndex(tx)
				for i, entry := range entries {
					if entry.Index <= applied {
						continue
					}
					entry.Result, entry.Err = s.machine(tx, entry.Command)
					if _, refused := fault.As(entry.Err); entry.Err != nil && !refused {
						failed = i
						return entry.Err
					}
				}
				return setAppliedIndex(tx, max(applied, through))
			})
		})
		if err == nil {
			telemetry.ObserveCommit(s.format.Kind, len(entries), began)
			return nil
		}
		if failed < 0 || errors.Is(err, errDamaged) {
			return fmt.Errorf("writing %s: %w", s.path, err)
		}
		var none R
		entries[failed].Result = none
		entries = append(entries[:failed:failed], entries[failed+1:]...)
	}
}

// Advance records that the log has no commands for the file up to index.
func (s *Store[C, R]) Advance(index uint64) error { return s.Replay(nil, index) }

// Progress is how far a file has come.
type Progress struct {
	// Applied is the index of the last entry replayed, or 0.
	Applied uint64
	// HasData is whether any command has left a record.
	HasData bool
}

// Progress reads the file's progress.
func (s *Store[C, R]) Progress() (progress Progress, err error) {
	err = s.View(func(tx *bbolt.Tx) error {
		progress.Applied = appliedIndex(tx)
		return tx.ForEach(func(name []byte, bucket *bbolt.Bucket) error {
			if first, _ := bucket.Cursor().First(); first != nil && !bytes.Equal(name, formatBucket) {
				progress.HasData = true
			}
			return nil
		})
	})
	return progress, err
}

// Rewind makes the file, with the data that it has, the start of a new log.
func (s *Store[C, R]) Rewind() error {
	return s.update(func(tx *bbolt.Tx) error { return setAppliedIndex(tx, 0) })
}

func appliedIndex(tx *bbolt.Tx) uint64 {
	if value := tx.Bucket(formatBucket).Get(appliedKey); len(value) == 8 {
		return binary.BigEndian.Uint64(value)
	}
	return 0
}

func setAppliedIndex(tx *bbolt.Tx, index uint64) error {
	return tx.Bucket(formatBucket).Put(appliedKey, binary.BigEndian.AppendUint64(nil, index))
}

// CopyTo writes the committed data to w, which must not wait on the network.
func (s *Store[C, R]) CopyTo(w io.Writer) error {
	return s.View(func(tx *bbolt.Tx) error {
		_, err := tx.WriteTo(w)
		return err
	})
}

// Replace checks a file that another store's CopyTo wrote, and moves it into the
// place of this one's.
func (s *Store[C, R]) Replace(path string) error {
	checked, _, err := openFile(path, s.format) // its commit syncs the whole file
	if err != nil {
		return err
	}
	if err := checked.Close(); err != nil {
		return err
	}
	s.replaying.Lock()
	defer s.replaying.Unlock()
	if err := os.Rename(path, s.path); err != nil {
		return err
	}
	// Whatever fails below, nothing more may be written to the file that is gone.
	defer s.db.Load().Close()
	if err := SyncFolder(filepath.Dir(s.path)); err != nil {
		return err
	}
	db, err := openBolt(s.path, WriteOptions())
	if err == nil {
		s.db.Store(db)
	}
	return err
}

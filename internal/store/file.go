package store

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"
)

// lockWait covers a predecessor that has been killed but has not yet exited.
const lockWait = time.Second

var (
	formatBucket = []byte("format")
	kindKey      = []byte("kind")
	versionKey   = []byte("version")
)

// Format describes what a file holds.
type Format struct {
	// Kind is the service that the file belongs to, such as "session".
	Kind    string
	Version int
	// Buckets are created if they are missing.
	Buckets [][]byte
	// Revive, if set, changes a restored snapshot before its first use.
	Revive func(*bbolt.Tx) error
}

// WriteOptions are those with which to open a file for writing.
func WriteOptions() *bbolt.Options {
	// A stored list of free pages is rewritten by every commit, which takes 3 ms
	// in a file of a million sessions. Without one, opening searches for them.
	return &bbolt.Options{Timeout: lockWait, FreelistType: bbolt.FreelistMapType, NoFreelistSync: true}
}

func openFile(path string, format Format) (db *bbolt.DB, created bool, err error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return nil, false, fmt.Errorf("making the data folder: %w", err)
	}
	if info, err := os.Stat(path); err == nil && info.Size() > 0 {
		if err := inspect(path, format); err != nil {
			return nil, false, err
		}
	}
	if db, err = openBolt(path, WriteOptions()); err != nil {
		return nil, false, err
	}
	if err := db.Update(func(tx *bbolt.Tx) error {
		created = tx.Bucket(formatBucket) == nil
		if err := format.adopt(tx); err != nil {
			return err
		}
		return format.revive(tx)
	}); err != nil {
		return nil, false, errors.Join(fmt.Errorf("%s: %w", path, err), db.Close())
	}
	_ = os.Remove(snapshotPath(path)) // left by a crash during a backup
	return db, created, nil
}

// inspect checks a file before it is opened for writing. That may change it, and
// bbolt's search for free pages meets damage with a panic that cannot be caught.
func inspect(path string, format Format) error {
	db, err := openBolt(path, &bbolt.Options{Timeout: lockWait, ReadOnly: true})
	if err != nil {
		return err
	}
	defer db.Close()
	if err := warm(path); err != nil {
		return err
	}
	if err := guard(func() error { return db.View(readAll) }); err != nil {
		return explain(path, err)
	}
	if err := db.View(format.check); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
}

// warm reads a file into the page cache in order. From a cold disk, bbolt would
// fetch it one page at a time.
func warm(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	_, err = io.Copy(io.Discard, file)
	return err
}

func openBolt(path string, options *bbolt.Options) (db *bbolt.DB, err error) {
	if err := guard(func() error {
		db, err = bbolt.Open(path, 0o600, options)
		return err
	}); err != nil {
		return nil, explain(path, err)
	}
	return db, nil
}

func explain(path string, err error) error {
	if errors.Is(err, bolterrors.ErrTimeout) {
		return fmt.Errorf("%s is locked: another Holdfast is using this data folder; stop it or choose another --data", path)
	}
	if _, ok := errors.AsType[*fs.PathError](err); ok {
		return err
	}
	return fmt.Errorf("%s is damaged and was left as it is; restore it, or move it away to start empty: %w", path, err)
}

// readAll visits every page in use, so that damage shows at the start rather
// than as a wrong answer later.
func readAll(tx *bbolt.Tx) error {
	info, err := os.Stat(tx.DB().Path())
	if err != nil {
		return err
	}
	if info.Size() < tx.Size() {
		return fmt.Errorf("it has %d bytes of %d", info.Size(), tx.Size())
	}
	if err := checkKeys(tx.Cursor().Bucket()); err != nil {
		return err
	}
	return tx.ForEach(func(_ []byte, bucket *bbolt.Bucket) error { return checkKeys(bucket) })
}

// checkKeys checks that a bucket's keys ascend, and that a lookup finds each. A
// cursor's Seek would not do: led to the wrong page, it moves on to the next.
func checkKeys(bucket *bbolt.Bucket) error {
	var previous []byte
	return bucket.ForEach(func(key, _ []byte) error {
		if bytes.Compare(previous, key) >= 0 || bucket.Get(key) == nil && bucket.Bucket(key) == nil {
			return errors.New("its keys are out of order")
		}
		previous = key
		return nil
	})
}

// adopt checks that the file is in this format, or is empty and makes it so.
func (f Format) adopt(tx *bbolt.Tx) error {
	if err := f.check(tx); err != nil {
		return err
	}
	for _, name := range append([][]byte{formatBucket}, f.Buckets...) {
		if _, err := tx.CreateBucketIfNotExists(name); err != nil {
			return err
		}
	}
	stamp := tx.Bucket(formatBucket)
	return errors.Join(stamp.Put(kindKey, []byte(f.Kind)), stamp.Put(versionKey, []byte(strconv.Itoa(f.Version))))
}

func (f Format) check(tx *bbolt.Tx) error {
	if first, _ := tx.Cursor().First(); first == nil {
		return nil
	}
	stamp := tx.Bucket(formatBucket)
	if stamp == nil || string(stamp.Get(kindKey)) != f.Kind {
		return fmt.Errorf("not a Holdfast %s file", f.Kind)
	}
	version, err := strconv.Atoi(string(stamp.Get(versionKey)))
	if err != nil {
		return fmt.Errorf("its format version is damaged: %w", err)
	}
	if version > f.Version {
		return fmt.Errorf("written by a newer Holdfast, in format %d; this one reads up to format %d", version, f.Version)
	}
	return nil
}

package store

import (
	"errors"
	"fmt"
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
}

func openFile(path string, format Format) (db *bbolt.DB, created bool, err error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return nil, false, fmt.Errorf("making the data folder: %w", err)
	}
	err = guard(func() error {
		db, err = bbolt.Open(path, 0o600, &bbolt.Options{Timeout: lockWait, FreelistType: bbolt.FreelistMapType})
		if err != nil {
			return err
		}
		return db.View(readAll)
	})
	if err != nil {
		err = explain(path, err)
	} else if err = db.Update(func(tx *bbolt.Tx) error {
		created = tx.Bucket(formatBucket) == nil
		return format.adopt(tx)
	}); err != nil {
		err = fmt.Errorf("%s: %w", path, err)
	}
	if err != nil && db != nil {
		return nil, false, errors.Join(err, db.Close())
	}
	return db, created, err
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
	return tx.ForEach(func(_ []byte, bucket *bbolt.Bucket) error {
		return bucket.ForEach(func(_, _ []byte) error { return nil })
	})
}

// adopt checks that the file is in this format, or is empty and makes it so.
func (f Format) adopt(tx *bbolt.Tx) error {
	if first, _ := tx.Cursor().First(); first != nil {
		if err := f.check(tx.Bucket(formatBucket)); err != nil {
			return err
		}
	}
	for _, name := range append([][]byte{formatBucket}, f.Buckets...) {
		if _, err := tx.CreateBucketIfNotExists(name); err != nil {
			return err
		}
	}
	stamp := tx.Bucket(formatBucket)
	return errors.Join(stamp.Put(kindKey, []byte(f.Kind)), stamp.Put(versionKey, []byte(strconv.Itoa(f.Version))))
}

func (f Format) check(stamp *bbolt.Bucket) error {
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

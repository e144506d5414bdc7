package store

import (
	"errors"
	"fmt"
	"strconv"

	"go.etcd.io/bbolt"
)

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

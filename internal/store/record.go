package store

import (
	"errors"
	"fmt"

	"go.etcd.io/bbolt"
	"google.golang.org/protobuf/proto"
)

var errDamaged = errors.New("damaged")

// Get reads the record at key into record, and reports whether there was one.
func Get(bucket *bbolt.Bucket, key []byte, record proto.Message) (bool, error) {
	value := bucket.Get(key)
	if value == nil {
		return false, nil
	}
	return true, Decode(value, record)
}

// Decode reads a stored value into record, which then shares no memory with it.
func Decode(value []byte, record proto.Message) error {
	if err := proto.Unmarshal(value, record); err != nil {
		return fmt.Errorf("a stored %s is %w: %w", record.ProtoReflect().Descriptor().Name(), errDamaged, err)
	}
	return nil
}

// Put writes record at key.
func Put(bucket *bbolt.Bucket, key []byte, record proto.Message) error {
	// Never nil, which Get could not tell from no record.
	value, err := proto.MarshalOptions{Deterministic: true}.MarshalAppend([]byte{}, record)
	if err != nil {
		return err
	}
	return bucket.Put(key, value)
}

// PageSize turns the page size that a list call asked for into the one to use.
func PageSize(asked uint32) int {
	if asked == 0 {
		return 100
	}
	return int(min(asked, 1000))
}

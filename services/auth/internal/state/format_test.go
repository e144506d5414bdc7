package state

import (
	"slices"
	"strings"
	"testing"
)

// A renamed bucket would be made anew, and a released file's records lost in silence.
func TestReleasedBucketsKeepTheirNames(t *testing.T) {
	const released = "tokens by-token by-session counts drops disks claims singletons credentials grants jwts cutoffs codes clients unused"
	for name := range strings.FieldsSeq(released) {
		if !slices.ContainsFunc(format.Buckets, func(bucket []byte) bool { return string(bucket) == name }) {
			t.Errorf("the bucket %q is gone", name)
		}
	}
}

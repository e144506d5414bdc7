package ledger

import (
	"slices"
	"strings"
	"testing"
)

// A renamed bucket would be made anew, and a released file's records lost in silence.
func TestReleasedBucketsKeepTheirNames(t *testing.T) {
	const released = `sessions state-usage state log-usage streams events event-order end-order outbox tasks
		session-expiry user-expiry stream-expiry debts task-expiry task-debts meta slots`
	for name := range strings.FieldsSeq(released) {
		if !slices.ContainsFunc(Format().Buckets, func(bucket []byte) bool { return string(bucket) == name }) {
			t.Errorf("the bucket %q is gone", name)
		}
	}
}

package streak

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestStreaks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var table Table[int]
		want := func(what string, began time.Time, length int, age time.Duration) {
			t.Helper()
			if gotLength, gotAge := table.Add(0, began); gotLength != length || gotAge != age {
				t.Errorf("%s: %d in %v, want %d in %v", what, gotLength, gotAge, length, age)
			}
		}
		start := time.Now()
		time.Sleep(time.Second)
		want("the first", start, 1, time.Second)
		want("one in parallel", start, 0, 0)
		time.Sleep(Lapse)
		want("a repeat", time.Now(), 2, Lapse+time.Second)
		time.Sleep(Lapse + 1)
		want("after a lapse", time.Now(), 1, 0)
		table.End(0)
		want("after the end", time.Now(), 1, 0)
		for key := range maxStreaks {
			table.Add(key+1, time.Now())
		}
		want("after being crowded out", time.Now(), 1, 0)
	})
}

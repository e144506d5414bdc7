package listed

import (
	"errors"
	"testing"
	"testing/synctest"
)

const tools = "tools/list"

func TestDigestIgnoresOrderAndPaging(t *testing.T) {
	whole, _ := Empty.Add(tools, []byte(`{"tools":[{"name":"a"},{"name":"b"}]}`))
	first, next := Empty.Add(tools, []byte(`{"tools":[{"name":"b"}],"nextCursor":"x"}`))
	paged, end := first.Add(tools, []byte(`{"tools":[{"name":"a"}],"_meta":{"at":1}}`))
	if paged != whole || first == whole || string(next) != `"x"` || end != nil {
		t.Errorf("whole %d, first %d, paged %d, cursors %s and %s", whole, first, paged, next, end)
	}
}

func TestMemorySavesOnlyWhatDiffers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var saved []Digest
		failure := errors.New("the shard is down")
		m := NewMemory(nil, func(_ string, digest Digest) error {
			if failure == nil {
				saved = append(saved, digest)
			}
			return failure
		})
		page := []byte(`{"tools":[{"name":"a"}]}`)
		for range 3 {
			m.Got(tools, true, page)
			synctest.Wait()
			failure = nil
		}
		m.Told("notifications/prompts/list_changed")
		synctest.Wait()
		if want, _ := Empty.Add(tools, page); len(saved) != 1 || saved[0] != want {
			t.Fatalf("saved %v, want only %d", saved, want)
		}
		m.Told(Notification(tools))
		synctest.Wait()
		if len(saved) != 2 || saved[1] != 0 {
			t.Errorf("saved %v, want the list forgotten", saved)
		}
	})
}

package listed

import (
	"errors"
	"testing"
	"testing/synctest"

	"github.com/holdfast-mcp/holdfast/internal/jsonrpc"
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

func TestCollectFollowsAnEmptyCursorWhileItLeadsOn(t *testing.T) {
	const first = `{"tools":[{"name":"a"}],"nextCursor":""}`
	for name, c := range map[string]struct {
		second jsonrpc.Message
		want   int
	}{
		"to another page":   {jsonrpc.NewResult(nil, []byte(`{"tools":[{"name":"b"}]}`)), 2},
		"back to the start": {jsonrpc.NewResult(nil, []byte(first)), 1},
		"to a refusal":      {jsonrpc.NewError(nil, jsonrpc.Errorf(jsonrpc.CodeInvalidParams, "bad cursor")), 1},
	} {
		list, err := Collect(tools, func(params jsonrpc.Value) (jsonrpc.Message, error) {
			if string(params) == `{"cursor":""}` {
				return c.second, nil
			}
			return jsonrpc.NewResult(nil, []byte(first)), nil
		})
		if err != nil || len(list.Items) != c.want {
			t.Errorf("%s: got %+v, %v, want %d items", name, list, err, c.want)
		}
	}
}

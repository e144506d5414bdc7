package listed

import (
	"errors"
	"slices"
	"testing"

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

func TestMemorySavesANewListBeforeTheClientGetsIt(t *testing.T) {
	var saved []Digest
	failure := errors.New("the shard is down")
	m := NewMemory(nil, func(_ string, digest Digest) error {
		if failure == nil {
			saved = append(saved, digest)
		}
		return failure
	})
	page := []byte(`{"tools":[{"name":"a"}]}`)
	digest, _ := Empty.Add(tools, page)
	wantSavedOnce := func(after string) {
		t.Helper()
		if !slices.Equal(saved, []Digest{digest}) {
			t.Fatalf("after %s: saved %v, want only %d", after, saved, digest)
		}
	}
	m.Got(tools, true, page)
	failure = nil
	m.Got(tools, true, page)
	wantSavedOnce("a failure and another list")

	m.Told(Notification("prompts/list"))
	if !m.Holds(tools, digest) {
		t.Error("news of prompts ended the holding of tools")
	}
	m.Told(Notification(tools))
	if m.Holds(tools, digest) {
		t.Error("the tools are held after news of them")
	}
	wantSavedOnce("a notification")
	m.Got(tools, true, page)
	wantSavedOnce("the same list again")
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

package listed

import (
	"hash/fnv"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/holdfast-mcp/holdfast/internal/jsonrpc"
)

// A list has its items in one member of a result, and one notification.
type list struct{ member, changed string }

// lists is keyed by method.
var lists = map[string]list{
	"tools/list":               {"tools", "notifications/tools/list_changed"},
	"prompts/list":             {"prompts", "notifications/prompts/list_changed"},
	"resources/list":           {"resources", "notifications/resources/list_changed"},
	"resources/templates/list": {"resourceTemplates", "notifications/resources/list_changed"},
}

// Notification returns the method that says that a method's list has changed.
func Notification(method string) string { return lists[method].changed }

// A Digest sums up the items of a list, however they are ordered or paged. Zero
// stands for no list.
type Digest uint64

// Empty is the Digest of a list with no items.
const Empty Digest = 1

// Add returns d with the items of a page, and the cursor of the next, if any.
func (d Digest) Add(method string, result jsonrpc.Value) (sum Digest, next jsonrpc.Value) {
	page, _ := jsonrpc.ParseObject(result) // an unreadable page has no items
	var items []jsonrpc.Value
	_ = json.Unmarshal(page.Get(lists[method].member), &items, jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true))
	for _, item := range items {
		hash := fnv.New64a()
		_, _ = hash.Write(item) // never fails
		d += Digest(hash.Sum64())
	}
	if cursor, _ := page.Text("nextCursor"); cursor != "" {
		next = page.Get("nextCursor")
	}
	return d, next
}

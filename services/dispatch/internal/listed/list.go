package listed

import (
	"errors"
	"fmt"
	"strings"
	"sync"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/yosida95/uritemplate/v3"

	"github.com/holdfast-mcp/holdfast/internal/jsonrpc"
)

// The methods that list.
const (
	Tools     = "tools/list"
	Prompts   = "prompts/list"
	Resources = "resources/list"
	Templates = "resources/templates/list"
	Tasks     = "tasks/list"
)

// These stop at a server whose cursors never end.
const (
	maxPages = 1000
	maxBytes = 32 << 20
)

// kinds has, by method, the member of a result that has the items, and the member
// of an item that identifies it.
var kinds = map[string]struct{ items, key string }{
	Tools:     {"tools", "name"},
	Prompts:   {"prompts", "name"},
	Resources: {"resources", "uri"},
	Templates: {"resourceTemplates", "uriTemplate"},
	Tasks:     {"tasks", "taskId"},
}

// Subject returns the capability that a method belongs to, such as "tools".
func Subject(method string) string {
	subject, _, _ := strings.Cut(method, "/")
	return subject
}

// Notification returns the method that says that a method's list has changed.
func Notification(method string) string { return "notifications/" + Subject(method) + "/list_changed" }

// Offered reports whether a server's greeting declares a method's capability.
func Offered(greeting jsonrpc.Object, method string) bool {
	capabilities, _ := greeting.Object("capabilities") // unreadable ones declare nothing
	return capabilities.Get(Subject(method)).Kind() == '{'
}

// An Item is one tool, prompt, resource, template or task.
type Item struct {
	// Key is its name, URI or id.
	Key   string
	Value jsonrpc.Value
}

// WithKey returns an item of a method's list under another key.
func (i Item) WithKey(method, key string) Item {
	members, _ := jsonrpc.ParseObject(i.Value) // its key was read from it
	return Item{key, members.With(kinds[method].key, jsonrpc.Quote(key)).Encode()}
}

// A List has the items of all pages. It never changes, and the zero value is empty.
type List struct {
	Items  []Item
	Digest Digest
	byKey  map[string]jsonrpc.Value

	parse     sync.Once
	templates []*uritemplate.Template
}

// Has reports whether an item has the key.
func (l *List) Has(key string) bool { return l.byKey[key] != nil }

// Get returns the item with the key, or nil.
func (l *List) Get(key string) jsonrpc.Value { return l.byKey[key] }

// Matches reports whether one of a list of templates expands to uri.
func (l *List) Matches(uri string) bool {
	l.parse.Do(func() {
		for _, item := range l.Items {
			if template, err := uritemplate.New(item.Key); err == nil {
				l.templates = append(l.templates, template)
			}
		}
	})
	for _, template := range l.templates {
		if template.Regexp().MatchString(uri) {
			return true
		}
	}
	return false
}

// Collect follows a list through the pages that ask returns. A server that does
// not know the method lists nothing.
//
// An empty cursor is a cursor, but some servers end their lists with one. So it is
// followed, and the list ends there if it is refused or brings nothing new.
func Collect(method string, ask func(params jsonrpc.Value) (jsonrpc.Message, error)) (*List, error) {
	list, size := &List{byKey: make(map[string]jsonrpc.Value)}, 0
	var params jsonrpc.Object
	for range maxPages {
		response, err := ask(params.Encode())
		if err != nil {
			return nil, err
		}
		tentative := isEmptyCursor(params.Get("cursor"))
		if refusal, ok := errors.AsType[*jsonrpc.Error](response.Err()); ok && refusal.Code != jsonrpc.CodeMethodNotFound && !tentative {
			return nil, refusal
		}
		if size += len(response.Result()); size > maxBytes {
			break
		}
		items, next := split(method, response.Result())
		before := len(list.Items)
		list.add(method, items)
		if next == nil || tentative && len(list.Items) == before {
			return list, nil
		}
		params = params.With("cursor", next)
	}
	return nil, fmt.Errorf("%s is over the limit of %d pages or %d MiB", method, maxPages, maxBytes>>20)
}

func isEmptyCursor(cursor jsonrpc.Value) bool { return string(cursor) == `""` }

func (l *List) add(method string, items []jsonrpc.Value) {
	for _, item := range items {
		if key, ok := keyOf(method, item); ok && !l.Has(key) {
			l.Items, l.byKey[key] = append(l.Items, Item{key, item}), item
			l.Digest += digestOf(item)
		}
	}
}

// Filter returns a page with only the items that it keeps.
func Filter(method string, result jsonrpc.Value, keep func(Item) bool) jsonrpc.Value {
	items, _ := split(method, result)
	var kept [][]byte
	for _, item := range items {
		if key, ok := keyOf(method, item); ok && keep(Item{key, item}) {
			kept = append(kept, item)
		}
	}
	page, _ := jsonrpc.ParseObject(result) // an unreadable page has no items
	return page.With(kinds[method].items, jsonrpc.JoinBatch(kept)).Encode()
}

// Result returns the one page that has all the items.
func Result(method string, items []Item) jsonrpc.Value {
	values := make([][]byte, len(items))
	for i, item := range items {
		values[i] = item.Value
	}
	return jsonrpc.Object{}.With(kinds[method].items, jsonrpc.JoinBatch(values)).Encode()
}

func keyOf(method string, item jsonrpc.Value) (string, bool) {
	members, _ := jsonrpc.ParseObject(item) // an unreadable item has no key
	return members.Text(kinds[method].key)
}

// split returns the items of a page, and the cursor of the next, if any.
func split(method string, result jsonrpc.Value) (items []jsonrpc.Value, next jsonrpc.Value) {
	page, _ := jsonrpc.ParseObject(result) // an unreadable page has no items
	_ = json.Unmarshal(page.Get(kinds[method].items), &items, jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true))
	if cursor := page.Get("nextCursor"); cursor.Kind() == '"' {
		next = cursor
	}
	return items, next
}

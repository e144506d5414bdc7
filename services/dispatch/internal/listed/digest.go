package listed

import (
	"hash/fnv"

	"github.com/holdfast-mcp/holdfast/internal/jsonrpc"
)

// A Digest sums up the items of a list, however they are ordered or paged. Zero
// stands for no list.
type Digest uint64

// Empty is the Digest of a list with no items.
const Empty Digest = 1

// Add returns d with the items of a page, and the cursor of the next, if any.
func (d Digest) Add(method string, result jsonrpc.Value) (sum Digest, next jsonrpc.Value) {
	items, next := split(method, result)
	for _, item := range items {
		d += digestOf(item)
	}
	if isEmptyCursor(next) { // most clients stop at one
		return d, nil
	}
	return d, next
}

func digestOf(item jsonrpc.Value) Digest {
	hash := fnv.New64a()
	_, _ = hash.Write(item) // never fails
	return Digest(hash.Sum64())
}

package catalog

import (
	"cmp"
	"strconv"
	"time"

	"github.com/holdfast-mcp/holdfast/internal/jsonrpc"
)

// A page is a server's response to a list method, as it is cached.
type page struct {
	response jsonrpc.Message
	fetched  time.Time
	// ttl is the server's own ttlMs, if that is positive. Zero is what the SDKs say
	// for a server that says nothing.
	ttl time.Duration
}

func newPage(response jsonrpc.Message) page {
	result, _ := jsonrpc.ParseObject(response.Result()) // an unreadable one has no ttlMs
	ttl, _ := time.ParseDuration(string(result.Get("ttlMs")) + "ms")
	return page{response: response, fetched: time.Now(), ttl: max(ttl, 0)}
}

func (p page) life() time.Duration { return min(cmp.Or(p.ttl, freshFor), freshFor) }

// aged returns the response with what is left of its ttlMs, since a client counts
// that from when it gets the page.
func (p page) aged(age time.Duration) jsonrpc.Message {
	if p.ttl == 0 {
		return p.response
	}
	result, _ := jsonrpc.ParseObject(p.response.Result()) // ttl was read from it
	return p.response.WithResult(result.With("ttlMs", strconv.AppendInt(nil, (p.ttl-age).Milliseconds(), 10)).Encode())
}

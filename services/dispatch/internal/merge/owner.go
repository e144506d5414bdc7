package merge

import (
	"bytes"
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/holdfast-mcp/holdfast/internal/jsonrpc"
	"github.com/holdfast-mcp/holdfast/services/dispatch/internal/client"
	"github.com/holdfast-mcp/holdfast/services/dispatch/internal/listed"
	"github.com/holdfast-mcp/holdfast/services/dispatch/internal/roster"
)

// Named returns the server of a tool or prompt, by the method that lists it, or
// nil. The lists are read only if the prefixes leave a choice.
func (v View) Named(ctx context.Context, method, name string) *roster.Server {
	var candidates []*roster.Server
	for _, server := range v.Servers {
		if own, ok := strings.CutPrefix(name, server.Prefix); ok && (method != listed.Tools || server.Serves(own)) {
			candidates = append(candidates, server)
		}
	}
	switch len(candidates) {
	case 0:
		return nil
	case 1:
		return candidates[0]
	}
	candidates = byPrefix(candidates)
	has := func(server *roster.Server, list *listed.List) bool { return list.Has(name[len(server.Prefix):]) }
	for _, source := range []source{v.catalogued, v.connected} {
		if owner := first(ctx, candidates, source, method, has); owner != nil {
			return owner
		}
	}
	if candidates[0].Prefix != "" {
		return candidates[0]
	}
	return nil
}

// Resource returns the server of a URI or template, or nil. That is the one that
// the client has subscribed at, that lists it, that has a template for it, that
// has shown it to the client, or else the likeliest.
func (v View) Resource(ctx context.Context, uri string) *roster.Server {
	for _, server := range v.Servers {
		if v.Client.Subscribed(client.Subscription{Server: server.Name, URI: uri}) {
			return server
		}
	}
	has := func(_ *roster.Server, list *listed.List) bool { return list.Has(uri) }
	matches := func(_ *roster.Server, list *listed.List) bool { return list.Has(uri) || list.Matches(uri) }
	for _, source := range []source{v.catalogued, v.connected} {
		if owner := first(ctx, v.Servers, source, listed.Resources, has); owner != nil {
			return owner
		}
		if owner := first(ctx, v.Servers, source, listed.Templates, matches); owner != nil {
			return owner
		}
	}
	if origin, ok := v.Client.Origin(uri); ok {
		if i := slices.IndexFunc(v.Servers, func(server *roster.Server) bool { return server.Name == origin }); i >= 0 {
			return v.Servers[i]
		}
	}
	return v.likeliest(ctx, uri)
}

// likeliest returns the only server that has resources, or that lists any with
// the scheme of uri.
func (v View) likeliest(ctx context.Context, uri string) *roster.Server {
	servers := v.offering(ctx, listed.Resources)
	if len(servers) > 1 {
		scheme, _, _ := strings.Cut(uri, ":")
		alike := func(item listed.Item) bool { return strings.HasPrefix(item.Key, scheme+":") }
		servers = slices.DeleteFunc(servers, func(server *roster.Server) bool {
			return !slices.ContainsFunc(v.catalogued(ctx, server, listed.Resources).Items, alike) &&
				!slices.ContainsFunc(v.catalogued(ctx, server, listed.Templates).Items, alike)
		})
	}
	if len(servers) != 1 {
		return nil
	}
	return servers[0]
}

// Task returns the server of a task, or nil: of those whose prefix the id has, the
// one that is known to have made it, or else the first that makes any.
func (v View) Task(ctx context.Context, id string) *roster.Server {
	v.Servers = slices.DeleteFunc(byPrefix(v.Servers), func(server *roster.Server) bool { return !strings.HasPrefix(id, server.Prefix) })
	for _, server := range v.Servers {
		if server.Pool.Join(v.Client).HasTask(v.Client, id[len(server.Prefix):]) {
			return server
		}
	}
	if servers := v.offering(ctx, listed.Tasks); len(servers) > 0 {
		return servers[0]
	}
	return nil
}

// NoteOrigins remembers the URIs that a server's result shows the client, for Resource.
func (v View) NoteOrigins(server *roster.Server, result jsonrpc.Value) {
	if v.Client.Session == "" || !bytes.Contains(result, []byte(`"uri"`)) { // spares most results a parse
		return
	}
	type content struct {
		URI      string `json:"uri"`
		Resource struct {
			URI string `json:"uri"`
		} `json:"resource"`
	}
	var shown struct {
		Content  []content `json:"content"`
		Contents []content `json:"contents"`
		Messages []struct {
			Content content `json:"content"`
		} `json:"messages"`
	}
	_ = json.Unmarshal(result, &shown) // what is unreadable shows no URI
	all := slices.Concat(shown.Content, shown.Contents)
	for _, message := range shown.Messages {
		all = append(all, message.Content)
	}
	for _, c := range all {
		if uri := cmp.Or(c.URI, c.Resource.URI); uri != "" {
			v.Client.SetOrigin(uri, server.Name)
		}
	}
}

// A source has the servers' lists.
type source func(ctx context.Context, server *roster.Server, method string) *listed.List

func (v View) catalogued(ctx context.Context, server *roster.Server, method string) *listed.List {
	return server.Catalog.Whole(ctx, v.Client.Hello, method)
}

// connected costs a request, but has what a server lists to this client alone.
func (v View) connected(ctx context.Context, server *roster.Server, method string) *listed.List {
	list, _ := v.own(ctx, server, method)
	return list
}

// first returns the first server whose list passes a test, without waiting for later ones.
func first(ctx context.Context, servers []*roster.Server, from source, method string, test func(*roster.Server, *listed.List) bool) *roster.Server {
	passed := make([]chan bool, len(servers))
	for i, server := range servers {
		passed[i] = make(chan bool, 1)
		go func() { passed[i] <- test(server, from(ctx, server, method)) }()
	}
	for i, server := range servers {
		if <-passed[i] {
			return server
		}
	}
	return nil
}

func (v View) offering(ctx context.Context, method string) (servers []*roster.Server) {
	for i, greeting := range greetings(ctx, v.Servers, v.Client.Hello) {
		if listed.Offered(greeting, method) {
			servers = append(servers, v.Servers[i])
		}
	}
	return servers
}

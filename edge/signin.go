package edge

import (
	"net/http"
	"strings"

	"github.com/holdfast-mcp/holdfast/edge/internal/oauth"
	"github.com/holdfast-mcp/holdfast/edge/internal/origin"
	"github.com/holdfast-mcp/holdfast/edge/internal/refusal"
	"github.com/holdfast-mcp/holdfast/edge/internal/resource"
	"github.com/holdfast-mcp/holdfast/edge/internal/throttle"
)

// A signInRoute is a path by which a client gets a token. It serves those below it too.
type signInRoute struct {
	path  string
	serve refusal.HandlerFunc
}

// withSignIn puts the paths that need no token in front of next.
func (e *Edge) withSignIn(next refusal.HandlerFunc, discovery resource.Discovery, policy *origin.Policy, limits *throttle.Throttle) refusal.HandlerFunc {
	var routes []signInRoute
	add := func(path string, guard func(refusal.HandlerFunc) refusal.HandlerFunc, serve refusal.HandlerFunc) {
		routes = append(routes, signInRoute{path, guard(func(w http.ResponseWriter, r *http.Request) error {
			if err := limits.ChargeAddress(r, path); err != nil {
				return oauth.AsJSON(err)
			}
			return serve(w, r)
		})})
	}
	add(resource.MetadataPath, policy.Share, discovery.ServeMetadata)
	if discovery.BuiltIn {
		server := oauth.New(discovery.Site, e.authConn, discovery.Scopes)
		add(oauth.MetadataPath, policy.Share, server.ServeMetadata)
		add(oauth.AuthorizePath, policy.GuardHost, server.ServeAuthorize)
		add(oauth.TokenPath, policy.Share, server.ServeToken)
		add(oauth.RegisterPath, policy.Share, server.ServeRegister)
		add(oauth.RevokePath, policy.Share, server.ServeRevoke)
	}
	return func(w http.ResponseWriter, r *http.Request) error {
		for _, route := range routes {
			if rest, ok := strings.CutPrefix(r.URL.Path, route.path); ok && (rest == "" || rest[0] == '/') {
				return route.serve(w, r)
			}
		}
		return next(w, r)
	}
}

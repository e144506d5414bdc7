package oauth

import (
	"net/url"
	"slices"
	"strings"

	"github.com/holdfast-mcp/holdfast/internal/weburl"
)

const maxURIBytes = 1024

// browserSchemes mean something to a browser, and so belong to no application.
var browserSchemes = []string{"about", "blob", "data", "file", "filesystem", "ftp", "intent", "javascript", "vbscript", "view-source", "ws", "wss"}

// A redirect is a URI that a code may be sent to: over HTTPS, over loopback, or
// to an application's own scheme (RFC 8252).
type redirect struct{ url.URL }

// CheckRedirect says why no code may be sent to a URI, or returns nil.
func CheckRedirect(uri string) error {
	_, err := parseRedirect(uri)
	return err
}

func parseRedirect(text string) (redirect, error) {
	refuse := func(why string) (redirect, error) {
		return redirect{}, invalidRedirectURI.Errorf("the redirect URI %.200q %s", text, why)
	}
	u, err := url.Parse(text)
	switch {
	case len(text) > maxURIBytes:
		return refuse("is too long")
	case err != nil || u.Scheme == "" || u.Opaque != "" || strings.HasPrefix(u.Scheme, "http") && u.Hostname() == "":
		return refuse("is not an absolute URL")
	case !isPlainASCII(text + u.Host):
		return refuse("holds a space, a backslash or a character outside ASCII")
	case u.User != nil || strings.Contains(text, "#"):
		return refuse("has a user or a fragment")
	case slices.Contains(browserSchemes, u.Scheme), u.Scheme == "http" && !weburl.IsLoopback(u):
		return refuse("must use https, http on localhost, or an application's own scheme")
	}
	return redirect{*u}, nil
}

// isPlainASCII keeps out what could pass for a host that the person trusts.
func isPlainASCII(text string) bool {
	return !strings.ContainsFunc(text, func(c rune) bool { return c <= ' ' || c > '~' || c == '\\' })
}

// chooseRedirect returns the URI that a request asks for, if it is registered.
func chooseRedirect(registered []string, asked string) (redirect, error) {
	if asked == "" {
		if len(registered) != 1 {
			return redirect{}, invalidRequest.Errorf("redirect_uri is missing")
		}
		asked = registered[0]
	}
	to, err := parseRedirect(asked)
	if err != nil {
		return redirect{}, err
	}
	if !slices.Contains(registered, asked) && !slices.ContainsFunc(registered, to.differsOnlyInPort) {
		return redirect{}, invalidRedirectURI.Errorf("the redirect URI %.200q is not registered for this client", asked)
	}
	return to, nil
}

// differsOnlyInPort is true on loopback alone, where a client takes whichever port is free.
func (to redirect) differsOnlyInPort(registered string) bool {
	other, err := url.Parse(registered)
	if err != nil || !to.isLoopback() || other.Hostname() != to.Hostname() {
		return false
	}
	other.Host = to.Host
	return other.String() == to.String()
}

func (to redirect) isLoopback() bool { return to.Scheme == "http" }

// isLocal reports whether the URI leads to a program on the person's own device.
func (to redirect) isLocal() bool { return to.Scheme != "https" || weburl.IsLoopback(&to.URL) }

// place is the part of the URI that says who receives the code.
func (to redirect) place() string {
	if to.Scheme == "https" || to.isLoopback() {
		return to.Host
	}
	return to.Scheme + "://" + to.Host
}

// with adds parameters to those that the URI has.
func (to redirect) with(params url.Values) string {
	if to.RawQuery != "" {
		to.RawQuery += "&"
	}
	to.RawQuery += params.Encode()
	return to.String()
}

package oauth

import (
	"errors"
	"io"
	"mime"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/holdfast-mcp/holdfast/edge/internal/refusal"
	"github.com/holdfast-mcp/holdfast/internal/scope"
)

const maxScopes = 100

func readBody(w http.ResponseWriter, r *http.Request, mediaType string) ([]byte, error) {
	if err := requireMethod(w, r, http.MethodPost); err != nil {
		return nil, err
	}
	if sent, _, _ := mime.ParseMediaType(r.Header.Get("Content-Type")); sent != mediaType {
		return nil, invalidRequest.Errorf("the Content-Type must be %s", mediaType)
	}
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxBodyBytes))
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return nil, refusal.BodyTooLarge.Errorf("the body is over the limit of %d bytes", maxBodyBytes)
	}
	if err != nil {
		return nil, refusal.BodyUnreadable.Errorf("the body could not be read")
	}
	return body, nil
}

// readForm reads a POST's body alone: a secret has no place in a URL.
func readForm(w http.ResponseWriter, r *http.Request, required ...string) (url.Values, error) {
	body, err := readBody(w, r, "application/x-www-form-urlencoded")
	if err != nil {
		return nil, err
	}
	form, err := parseParams(string(body))
	if err != nil {
		return nil, err
	}
	return form, require(form, required...)
}

// parseParams returns parameters whose values are text. An empty one counts as left
// out (RFC 6749, section 3.1), and only resource may have several (RFC 8707).
func parseParams(encoded string) (url.Values, error) {
	if len(encoded) > maxBodyBytes {
		return nil, invalidRequest.Errorf("the parameters are over the limit of %d bytes", maxBodyBytes)
	}
	params, err := url.ParseQuery(encoded)
	if err != nil {
		return nil, invalidRequest.Errorf("the parameters are not URL-encoded")
	}
	for name, values := range params {
		values = slices.DeleteFunc(values, func(value string) bool { return value == "" })
		if len(values) > 1 && name != "resource" {
			return nil, invalidRequest.Errorf("%.40q is given more than once", name)
		}
		if slices.ContainsFunc(values, func(value string) bool { return !utf8.ValidString(value) }) {
			return nil, invalidRequest.Errorf("%.40q is not UTF-8", name)
		}
		if params[name] = values; len(values) == 0 {
			delete(params, name)
		}
	}
	return params, nil
}

func require(params url.Values, names ...string) error {
	for _, name := range names {
		if params.Get(name) == "" {
			return invalidRequest.Errorf("%s is missing", name)
		}
	}
	return nil
}

// parseScopes leaves out offline_access, since every grant has a refresh token.
func parseScopes(text string) ([]string, error) {
	scopes := scope.Union(strings.FieldsFunc(text, func(c rune) bool { return c == ' ' }))
	if err := scope.Check(scopes...); err != nil {
		return nil, invalidScope.Wrap(err)
	}
	if len(scopes) > maxScopes {
		return nil, invalidScope.Errorf("more than %d scopes are asked for", maxScopes)
	}
	return slices.DeleteFunc(scopes, func(name string) bool { return name == "offline_access" }), nil
}

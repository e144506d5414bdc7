package oauth

import (
	"net/url"
	"strings"
	"testing"
)

func TestUnsafeRedirectsCannotBeRegistered(t *testing.T) {
	for _, uri := range []string{
		"", "/cb", "//app.test/cb", "https:///cb", "https:app.test", "http://app.test/cb", "http://localhost.app.test/cb",
		"https://app.test/cb#", "https://app.test@other.test/cb", `https://app.test/\other`, "https://аpp.test/cb", "https://%D0%B0pp.test/cb",
		"JavaScript://app.test/%0Aalert(1)", "data:text/html,hello", "file:///cb", "https://app.test/" + strings.Repeat("a", maxURIBytes),
	} {
		if _, err := parseRedirect(uri); err == nil {
			t.Errorf("%.60q was accepted", uri)
		}
	}
}

func TestRedirectsMatchExactlyButForALoopbackPort(t *testing.T) {
	registered := []string{"https://app.test/cb?a=b", "http://127.0.0.1/cb", "http://[::1]:1/cb", "editor://auth/cb"}
	for asked, want := range map[string]string{
		"https://app.test/cb?a=b":  "https://app.test/cb?a=b&code=c",
		"http://127.0.0.1:4000/cb": "http://127.0.0.1:4000/cb?code=c",
		"http://[::1]:4000/cb":     "http://[::1]:4000/cb?code=c",
		"editor://auth/cb":         "editor://auth/cb?code=c",

		"":                             "",
		"https://app.test/cb":          "",
		"https://app.test:8443/cb?a=b": "",
		"http://localhost:4000/cb":     "",
		"http://127.0.0.1:4000/cb/x":   "",
		"http://127.0.0.1:4000/cb?x":   "",
	} {
		got := ""
		if to, err := chooseRedirect(registered, asked); err == nil {
			got = to.with(url.Values{"code": {"c"}})
		}
		if got != want {
			t.Errorf("%q leads to %q, want %q", asked, got, want)
		}
	}
}

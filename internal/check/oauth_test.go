package check

import (
	"net/http"
	"net/http/httptest"
	"net/url"
	"testing"
)

func TestOnlyALocalEndpointMayNameALocalIssuer(t *testing.T) {
	issuer := httptest.NewServer(http.NotFoundHandler())
	defer issuer.Close()
	for host, allowed := range map[string]bool{"localhost": true, "mcp.example.com": false} {
		c := &checker{Config: Config{URL: &url.URL{Scheme: "http", Host: host}}, transport: &http.Transport{DisableKeepAlives: true}}
		if _, err := c.fetchServer(t.Context(), issuer.URL); (err == nil) != allowed {
			t.Errorf("for an endpoint on %s: %v", host, err)
		}
	}
}

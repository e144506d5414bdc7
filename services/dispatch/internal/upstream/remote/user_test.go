package remote

import (
	"testing"

	"github.com/holdfast-mcp/holdfast/services/dispatch/internal/upstream"
)

func TestAUserCannotChooseTheHost(t *testing.T) {
	for address, allowed := range map[string]bool{
		"http://mcp-" + upstream.UserMarker + ":8080/mcp":     false,
		"https://" + upstream.UserMarker + ".example.com/mcp": false,
		"https://example.com/" + upstream.UserMarker:          true,
		"https://example.com/mcp?user=" + upstream.UserMarker: true,
	} {
		if _, err := New(Config{Name: "remote", URL: address}); (err == nil) != allowed {
			t.Errorf("%q: the error is %v, want allowed=%t", address, err, allowed)
		}
	}
}

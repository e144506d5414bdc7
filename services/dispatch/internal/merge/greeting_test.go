package merge

import (
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/holdfast-mcp/holdfast/services/dispatch/internal/handshake"
)

func TestASessionThatComesBeforeItsServersCanUseThem(t *testing.T) {
	hello := handshake.Own("test")
	greeting := Greeting(t.Context(), nil, hello, hello.Info).Get("capabilities")
	var offered mcp.ServerCapabilities
	if err := json.Unmarshal(greeting, &offered); err != nil {
		t.Fatal(err)
	}
	if offered.Completions == nil || offered.Resources == nil || !offered.Resources.Subscribe {
		t.Errorf("the capabilities are %s, and should have completions and subscriptions", greeting)
	}
}

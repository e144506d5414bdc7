package upstream

import (
	"net/http"
	"testing"

	"github.com/holdfast-mcp/holdfast/internal/jsonrpc"
)

type saying struct {
	Transport
	text string
}

func (s saying) Receive() (Incoming, error) {
	message, err := jsonrpc.Parse([]byte(s.text))
	return Incoming{Message: message}, err
}

func TestOnlyErrorsThatQuoteASecretChange(t *testing.T) {
	secrets := append(
		CommandSecrets([]string{"--api-key", "from-a-flag", "/some/folder"}, []string{"MODE=production", "DB=pg://u:from-a-url@db", "TOKEN=from-the-env"}),
		URLSecrets("https://example.test/"+UserMarker+"?key=from-a-query", http.Header{"Authorization": {"Bearer from-a-header"}})...)
	const start = `{"jsonrpc":"2.0","id":1,`
	for said, want := range map[string]string{
		`"error":{"code":1,"message":"from-a-flag from-a-url from-the-env"}}`:   `"error":{"code":1,"message":"[redacted] [redacted] [redacted]"}}`,
		`"error":{"code":1,"message":"from-a-query","data":["from-a-header"]}}`: `"error":{"code":1,"message":"[redacted]"}}`,
		`"error":{"message":"production /some/folder","code":1,"more":1.0}}`:    "",
		`"result":{"text":"from-the-env"}}`:                                     "",
	} {
		if want == "" {
			want = said
		}
		incoming, err := guardedTransport{saying{text: start + said}, secrets.Redactor()}.Receive()
		if got := string(incoming.Message.Encode()); err != nil || got != start+want {
			t.Errorf("got %s, %v, want %s", got, err, start+want)
		}
	}
}

package jsonrpc

import (
	"strings"
	"testing"
)

// BenchmarkRelay does to a request what a role does to pass it on.
func BenchmarkRelay(b *testing.B) {
	data := []byte(`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"echo","arguments":{"text":"` +
		strings.Repeat("x", 64) + `"},"_meta":{"progressToken":1}}}`)
	b.ReportAllocs()
	for b.Loop() {
		message, err := Parse(data)
		if err != nil {
			b.Fatal(err)
		}
		for range 3 {
			params, _ := message.Params()
			if meta, _ := params.Object("_meta"); meta.Get("progressToken") == nil {
				b.Fatal("the token is lost")
			}
		}
		message.WithID(Value("2")).Encode()
	}
}

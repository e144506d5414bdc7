package redact

import (
	"strings"
	"testing"

	"github.com/holdfast-mcp/holdfast/internal/ident"
)

func TestExcerpt(t *testing.T) {
	for text, want := range map[string]string{
		"hf_model_search":                "hf_model_search",
		"a " + ident.NewToken() + " b":   "a [token] b",
		"1234567890 " + ident.NewToken(): "1234567890 [token]",
		"eyJhbGci.eyJzdWIi.c2ln":         "[token]",
		"a" + strings.Repeat("é", 5000):  "a" + strings.Repeat("é", 9) + "…",
	} {
		if got := Excerpt(text, 20); got != want {
			t.Errorf("%.80s: got %q, want %q", text, got, want)
		}
	}
}

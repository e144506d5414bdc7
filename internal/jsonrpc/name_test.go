package jsonrpc

import (
	"strings"
	"testing"
)

func TestSameNameAgreesWithEqualFold(t *testing.T) {
	// The Kelvin sign and the long s fold to ASCII letters.
	names := []string{"", "id", "iD", "ID", "di", "task", "tas\u212a", "params", "param\u017f", "a@", "a`", "é", "É", "\xff"}
	for _, a := range names {
		for _, b := range names {
			if got, want := sameName(a, b), strings.EqualFold(a, b); got != want {
				t.Errorf("sameName(%q, %q) = %v, want %v", a, b, got, want)
			}
		}
	}
}

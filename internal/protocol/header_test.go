package protocol

import "testing"

func TestHeaderRoundTrip(t *testing.T) {
	for text, want := range map[string]string{
		"":                   "",
		"us west":            "us west",
		"=?base64?":          "=?base64?",
		"=?BASE64?YQ==?=":    "=?BASE64?YQ==?=",
		"é":                  "=?base64?w6k=?=",
		" a":                 "=?base64?IGE=?=",
		"a\nb":               "=?base64?YQpi?=",
		"=?base64?literal?=": "=?base64?PT9iYXNlNjQ/bGl0ZXJhbD89?=",
	} {
		if got := EncodeHeader(text); got != want {
			t.Errorf("EncodeHeader(%q) = %q, want %q", text, got, want)
		}
		if got, err := DecodeHeader(want); got != text || err != nil {
			t.Errorf("DecodeHeader(%q) = %q, %v, want %q", want, got, err, text)
		}
	}
}

func TestMalformedHeader(t *testing.T) {
	for _, value := range []string{"é", "\xff", "a\x00", "=?base64?YQ?=", "=?base64?!!!!?="} {
		if text, err := DecodeHeader(value); err == nil {
			t.Errorf("DecodeHeader(%q) = %q, want an error", value, text)
		}
	}
}

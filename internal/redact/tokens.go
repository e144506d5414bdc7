// Package redact takes credentials out of text that is to be written down.
package redact

import (
	"regexp"
	"strings"
)

// tokens finds those that Holdfast issues, and JWTs.
var tokens = regexp.MustCompile(`hf[acrs]?_\w{26,}|eyJ[\w-]+\.[\w.-]*`)

// Tokens replaces the tokens that a client has put in text by mistake.
func Tokens(text string) string {
	if !strings.Contains(text, "hf") && !strings.Contains(text, "eyJ") { // spares most texts the search
		return text
	}
	return tokens.ReplaceAllString(text, "[token]")
}

// Excerpt returns about limit bytes from the start of a client's text, less its
// tokens. It copies, so that the excerpt does not keep a long text alive.
func Excerpt(text string, limit int) string {
	// A token that starts within the limit must be seen far enough to be known.
	const lookAhead = 1024
	short := Tokens(text[:min(len(text), limit+lookAhead)])
	if len(short) > limit || len(text) > limit+lookAhead {
		short = short[:min(len(short), limit)] + "…"
	}
	return strings.Clone(strings.ToValidUTF8(short, ""))
}

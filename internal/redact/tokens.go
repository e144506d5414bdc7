// Package redact takes credentials out of text that is to be written down.
package redact

import (
	"regexp"
	"strings"
)

// LookAhead is how far past its limit an excerpt is searched, so that a secret
// that starts within the limit is known for one.
const LookAhead = 1024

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
func Excerpt(text string, limit int) string { return excerpt(text, limit, Tokens) }

func excerpt(text string, limit int, hide func(string) string) string {
	short := hide(text[:min(len(text), limit+LookAhead)])
	switch {
	case len(short) > limit:
		short = short[:limit] + "…"
	case len(text) >= limit+LookAhead:
		// Hiding has brought the end of the search into view, and half a secret is not known for one.
		short = short[:strings.LastIndexAny(short, " \t\n\"'=&/]")+1] + "…"
	}
	return strings.Clone(strings.ToValidUTF8(short, ""))
}

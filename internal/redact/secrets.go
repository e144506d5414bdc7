package redact

import (
	"regexp"
	"slices"
	"strings"
)

const (
	hidden = "[redacted]"
	// minSecret keeps a credential such as "a" from blotting out a whole text.
	minSecret = 6

	secretName = `(?i:[\w.-]*(?:token|secret|passw|passphrase|credential|authorization|assertion|verifier|cookie|session|key)[\w.-]*|code)`
)

var (
	sessionIDs = regexp.MustCompile(`[A-Z2-7]{26,}`)

	// These go by a value's name. A body may be cut off or malformed, so it is not parsed.
	secretMembers = regexp.MustCompile(`(["']` + secretName + `["']\s*:\s*)(?:"(?:[^"\\]|\\.)*"?|'[^']*'?|\[[^\]]*\]?|\{[^}]*\}?|\w+)`)
	secretParams  = regexp.MustCompile(`(\b` + secretName + `=|(?i:\b(?:bearer|basic) +))[^&\s"]+`)
	// longWords with a digit in them are taken for somebody's keys.
	longWords = regexp.MustCompile(`[\w+-]{24,}`)
)

// A Redactor takes out tokens, session ids and the secrets that it knows by their text.
type Redactor struct {
	secrets []string // the longest first, as one may hold another
}

// New returns a Redactor that knows the given secrets.
func New(secrets ...string) Redactor {
	secrets = slices.DeleteFunc(slices.Clone(secrets), func(s string) bool { return len(s) < minSecret })
	slices.SortFunc(secrets, func(a, b string) int { return len(b) - len(a) })
	return Redactor{secrets}
}

// Excerpt is the package's [Excerpt], less all that r takes out.
func (r Redactor) Excerpt(text string, limit int) string { return excerpt(text, limit, r.hide) }

// Body is Excerpt for a request's body, where anything that looks like a secret goes too.
func (r Redactor) Body(text string, limit int) string {
	return excerpt(text, limit, func(text string) string { return hideLookalikes(r.hide(text)) })
}

func (r Redactor) hide(text string) string {
	for _, secret := range r.secrets {
		text = strings.ReplaceAll(text, secret, hidden)
	}
	text = strings.ToValidUTF8(text, "\uFFFD") // a bad byte may be why a request was refused
	return sessionIDs.ReplaceAllString(Tokens(text), hidden)
}

func hideLookalikes(text string) string {
	text = secretMembers.ReplaceAllString(text, `$1"`+hidden+`"`)
	text = secretParams.ReplaceAllString(text, `${1}`+hidden)
	return longWords.ReplaceAllStringFunc(text, func(word string) string {
		if strings.ContainsAny(word, "0123456789") {
			return hidden
		}
		return word
	})
}

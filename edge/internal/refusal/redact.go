package refusal

import (
	"net/http"
	"regexp"
	"slices"
	"strings"
)

const (
	hidden = "[redacted]"
	// lookAhead is how far past a cut a text is searched, so that a secret that
	// starts before the cut is known for one.
	lookAhead = 1024
	// minSecret keeps a credential such as "a" from blotting out a whole record.
	minSecret = 6

	secretName = `(?i:[\w.-]*(?:token|secret|passw|passphrase|credential|authorization|assertion|verifier|cookie|session|key)[\w.-]*|code)`
)

var (
	// identifiers finds Holdfast's tokens and session ids, and JWTs.
	identifiers = regexp.MustCompile(`hf[acrs]?_\w+|eyJ[\w-]+\.[\w.-]*|[A-Z2-7]{26,}`)

	// These go by a value's name. The body may be cut off or malformed, so it is not parsed.
	secretMembers = regexp.MustCompile(`(["']` + secretName + `["']\s*:\s*)(?:"(?:[^"\\]|\\.)*"?|'[^']*'?|\[[^\]]*\]?|\{[^}]*\}?|\w+)`)
	secretParams  = regexp.MustCompile(`(\b` + secretName + `=|(?i:\b(?:bearer|basic) +))[^&\s"]+`)
	// longWords with a digit in them are taken for somebody's keys.
	longWords = regexp.MustCompile(`[\w+-]{24,}`)
)

// A redactor takes secrets out of what one request holds. It is those that are
// known by their text, the longest first.
type redactor []string

func newRedactor(r *http.Request, ours []string) redactor {
	sessionID, _ := sessionOf(r)
	authorization := r.Header.Get("Authorization")
	credential := authorization[strings.LastIndexByte(authorization, ' ')+1:]
	secrets := slices.DeleteFunc(append([]string{sessionID, credential}, ours...), func(s string) bool { return len(s) < minSecret })
	slices.SortFunc(secrets, func(a, b string) int { return len(b) - len(a) })
	return secrets
}

// excerpt returns the start of text as valid UTF-8, in memory of its own.
func (secrets redactor) excerpt(text string, limit int) string {
	return cut(secrets.hide(text[:min(len(text), limit+lookAhead)]), limit)
}

// body is excerpt for a captured body, where anything that looks like a secret goes too.
func (secrets redactor) body(text string) string {
	text = secretMembers.ReplaceAllString(secrets.hide(text), `$1"`+hidden+`"`)
	text = secretParams.ReplaceAllString(text, `${1}`+hidden)
	text = longWords.ReplaceAllStringFunc(text, func(word string) string {
		if strings.ContainsAny(word, "0123456789") {
			return hidden
		}
		return word
	})
	return cut(text, maxCaptured)
}

func (secrets redactor) hide(text string) string {
	for _, secret := range secrets {
		text = strings.ReplaceAll(text, secret, hidden)
	}
	return identifiers.ReplaceAllString(text, hidden)
}

func cut(text string, limit int) string {
	if len(text) > limit {
		text = text[:limit] + "…"
	}
	return strings.Clone(strings.ToValidUTF8(text, "\uFFFD"))
}

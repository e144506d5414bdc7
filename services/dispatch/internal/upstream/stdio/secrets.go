package stdio

import (
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/holdfast-mcp/holdfast/services/dispatch/internal/upstream"
)

// minSecret spares values such as "1" and "debug", which any line may hold.
const minSecret = 8

var secretFlag = regexp.MustCompile(`(?i)^-.*(token|secret|passw|key|credential|auth|header)`)

// newRedactor returns what hides a command's secrets in its output: the values of
// its variables, the values of flags that are named like secrets, and passwords in URLs.
func newRedactor(config Config) *strings.Replacer {
	var values []string
	for _, entry := range config.Env {
		if name, value, _ := strings.Cut(entry, "="); name != "PATH" && name != "HOME" {
			values = append(values, value, passwordIn(value))
		}
	}
	for i, arg := range config.Args {
		name, value, joined := strings.Cut(arg, "=")
		values = append(values, passwordIn(arg), passwordIn(value))
		if !joined && i+1 < len(config.Args) {
			value = config.Args[i+1]
		}
		if secretFlag.MatchString(name) {
			values = append(values, value)
		}
	}
	// A value may be printed in parts, as the lines of a private key are.
	for _, value := range values {
		values = append(values, strings.Fields(strings.ReplaceAll(value, upstream.UserMarker, " "))...)
	}
	slices.SortFunc(values, func(a, b string) int { return len(b) - len(a) }) // one may begin with another
	var pairs []string
	for _, value := range values {
		if len(value) >= minSecret {
			pairs = append(pairs, value, "[redacted]")
		}
	}
	return strings.NewReplacer(pairs...)
}

func passwordIn(text string) string {
	parsed, err := url.Parse(text)
	if err != nil {
		return ""
	}
	password, _ := parsed.User.Password()
	return password
}

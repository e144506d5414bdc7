package stdio

import (
	"strings"

	"github.com/holdfast-mcp/holdfast/services/dispatch/internal/upstream"
)

// newRedactor returns what hides a command's secrets in its output. No client
// reads that, so the value of a variable goes whatever its name.
func newRedactor(config Config) *strings.Replacer {
	secrets := upstream.CommandSecrets(config.Args, config.Env)
	for _, entry := range config.Env {
		if name, value, _ := strings.Cut(entry, "="); name != "PATH" && name != "HOME" {
			secrets = append(secrets, value)
		}
	}
	return secrets.Redactor()
}

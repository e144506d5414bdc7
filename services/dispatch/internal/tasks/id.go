package tasks

import (
	"encoding/base64"
	"strings"

	"github.com/holdfast-mcp/holdfast/internal/ident"
	"github.com/holdfast-mcp/holdfast/internal/scope"
)

// newID returns an id that carries the scopes which the task's call needed. They
// need no seal: with others in their place, the id finds no task.
func newID(dispatcher string, scopes []string) string {
	id := ident.NewTicket(dispatcher)
	if len(scopes) == 0 {
		return id
	}
	return id + "." + base64.RawURLEncoding.EncodeToString([]byte(strings.Join(scopes, " ")))
}

// Scopes returns what it takes to read, answer or cancel the task with an id.
func Scopes(id string) []string {
	_, encoded, _ := strings.Cut(id, ".")
	text, err := base64.RawURLEncoding.DecodeString(encoded)
	scopes := strings.Fields(string(text))
	if err != nil || len(id) > maxIDBytes || scope.Check(scopes...) != nil {
		return nil // no task has such an id
	}
	return scopes
}

// maxIDBytes leaves room for all the scopes that a token can hold.
const maxIDBytes = 16 << 10

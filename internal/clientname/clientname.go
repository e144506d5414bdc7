// Package clientname says what an OAuth client may be called. The edge and auth
// must agree, or a person could consent to a client that is then refused.
package clientname

import (
	"errors"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"
)

const maxCharacters = 100

// Check refuses a name that is too long, or could disguise the text around it.
func Check(name string) error {
	switch {
	case utf8.RuneCountInString(name) > maxCharacters:
		return fmt.Errorf("the client's name is longer than %d characters", maxCharacters)
	case strings.ContainsFunc(name, func(c rune) bool { return unicode.In(c, unicode.Cc, unicode.Bidi_Control) }):
		return errors.New("the client's name holds a control character")
	}
	return nil
}

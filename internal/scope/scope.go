// Package scope compares the OAuth scopes that a caller holds with those that a
// request needs.
package scope

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/holdfast-mcp/holdfast/internal/fault"
)

// syntax is scope-token in RFC 6749, section 3.3, at a length that a token may carry.
var syntax = regexp.MustCompile(`^[\x21\x23-\x5B\x5D-\x7E]{1,128}$`)

// Check refuses what cannot be a scope.
func Check(scopes ...string) error {
	for _, s := range scopes {
		if !syntax.MatchString(s) {
			return fmt.Errorf("%.40q is no scope: want 1 to 128 ASCII characters, with no space, quote or backslash", s)
		}
	}
	return nil
}

// Union returns each scope of the lists once, in order.
func Union(lists ...[]string) []string {
	all := slices.Concat(lists...)
	slices.Sort(all)
	return slices.Compact(all)
}

// Covers reports whether all that is needed is held.
func Covers(held, needed []string) bool { return len(missing(held, needed)) == 0 }

// Require returns a ScopeMissing fault unless held covers needed.
func Require(held, needed []string) error {
	lacking := missing(held, needed)
	if len(lacking) == 0 {
		return nil
	}
	refusal := fault.New(fault.ScopeMissing, "the token lacks a scope that this request needs: %s", strings.Join(lacking, " "))
	refusal.Scopes = needed
	return refusal
}

func missing(held, needed []string) (lacking []string) {
	for _, s := range needed {
		if !slices.Contains(held, s) {
			lacking = append(lacking, s)
		}
	}
	return lacking
}

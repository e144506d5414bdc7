package shard

import (
	"fmt"
	"regexp"
)

// A name is part of a file's name and of gRPC metadata.
var validName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]{0,62}$`)

// CheckName says why a shard cannot have this name, or returns nil.
func CheckName(name string) error {
	if !validName.MatchString(name) {
		return fmt.Errorf("%q is no shard name: use up to 63 letters, digits, dots, dashes and underscores, the first a letter or digit", name)
	}
	return nil
}

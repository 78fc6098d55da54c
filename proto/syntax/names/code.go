package names

import (
	"errors"
	"regexp"
)

var (
	digest       = regexp.MustCompile(`^sha256:[0-9a-f]{64}$`)
	portableName = regexp.MustCompile(`^[A-Za-z_]\w{0,127}$`)
)

// CheckDigest reports why a text cannot name a bundle.
func CheckDigest(text string) error {
	if !digest.MatchString(text) {
		return errors.New(`must be "sha256:" and 64 lower-case hex digits`)
	}
	return nil
}

// CheckPortableVariable reports why a variable's name cannot also be a file's.
func CheckPortableVariable(name string) error {
	if !portableName.MatchString(name) {
		return errors.New("must be up to 128 letters, digits and '_', and not start with a digit")
	}
	return nil
}

// Package names holds the rules for names, labels and ids.
package names

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"net/netip"
	"regexp"
	"strings"

	"github.com/roost/roost/proto/apierr"
)

// DefaultTenant exists on every server.
const DefaultTenant = "default"

// Limits on length, in bytes.
const (
	MaxName       = 63
	MaxDottedName = 253
	MaxCommandID  = 128
)

var errRequired = errors.New("is required")

// Check reports why name is not a DNS label. Tenants and actors need one,
// because they appear in host names.
func Check(name string) error {
	switch {
	case name == "":
		return errRequired
	case !isWord(name, isLowerOrDigit, "-"):
		return fmt.Errorf("%s must be 1 to %d characters of a-z, 0-9 and '-', with no '-' first or last", apierr.Quote(name), MaxName)
	}
	return nil
}

// CheckDotted reports why name is not one or more DNS labels joined by dots.
func CheckDotted(name string) error {
	if !strings.Contains(name, ".") {
		return Check(name)
	}
	if len(name) > MaxDottedName {
		return fmt.Errorf("is %d characters long; the limit is %d", len(name), MaxDottedName)
	}
	for part := range strings.SplitSeq(name, ".") {
		if Check(part) != nil {
			return fmt.Errorf("each part of %s must be 1 to %d characters of a-z, 0-9 and '-', with no '-' first or last", apierr.Quote(name), MaxName)
		}
	}
	return nil
}

// CheckLabelKey reports why key cannot name a label or an annotation.
func CheckLabelKey(key string) error {
	prefix, word, prefixed := strings.Cut(key, "/")
	if !prefixed {
		word = key
	}
	if prefixed && CheckDotted(prefix) != nil || !isWord(word, isLetterOrDigit, "-_.") {
		return fmt.Errorf("key %s must be an optional DNS name and '/', then %s", apierr.Quote(key), labelRule)
	}
	return nil
}

// CheckLabelValue reports why value cannot be a label's.
func CheckLabelValue(value string) error {
	if value != "" && !isWord(value, isLetterOrDigit, "-_.") {
		return fmt.Errorf("value %s must be empty or %s", apierr.Quote(value), labelRule)
	}
	return nil
}

const labelRule = "1 to 63 letters, digits, '-', '_' or '.', with a letter or digit at each end"

// CheckCommandID reports why id cannot identify a command. Empty means none.
func CheckCommandID(id string) error {
	if len(id) > MaxCommandID || !IsPrintableASCII(id) {
		return fmt.Errorf("must be at most %d printable ASCII characters", MaxCommandID)
	}
	return nil
}

// MaxPorts bounds the named ports of one program.
const MaxPorts = 64

// CheckPortName reports why a port cannot have that name.
func CheckPortName(name string) error {
	if !isWord(name, isLetterOrDigit, "-_.") {
		return fmt.Errorf("%s must be %s", apierr.Quote(name), labelRule)
	}
	return nil
}

// CheckAddress reports why address is neither empty, an IP address nor a host name.
func CheckAddress(address string) error {
	if _, err := netip.ParseAddr(address); err != nil && address != "" && CheckDotted(strings.ToLower(address)) != nil {
		return fmt.Errorf("%s must be an IP address or a host name, without a port", apierr.Quote(address))
	}
	return nil
}

// CheckThumbprint reports why a certificate's file cannot be named after thumbprint.
func CheckThumbprint(thumbprint string) error {
	const maxLength = 200
	odd := func(r rune) bool { return r > 127 || !isLetterOrDigit(byte(r)) && !strings.ContainsRune("-_.:", r) }
	switch {
	case thumbprint == "":
		return errRequired
	case len(thumbprint) > maxLength || thumbprint[0] == '.' || strings.ContainsFunc(thumbprint, odd):
		return fmt.Errorf("%s names a file, so it must be up to %d letters, digits, '-', '_', '.' or ':', with no '.' first", apierr.Quote(thumbprint), maxLength)
	}
	return nil
}

// IsReservedVariable reports whether an environment variable is the server's own.
// No program gets such a one from outside, since some hold credentials.
func IsReservedVariable(name string) bool {
	return strings.HasPrefix(name, "ROOST_") || strings.HasPrefix(name, "DEBUG_SESSION")
}

// IsPrintableASCII reports whether text holds only characters from ' ' to '~'.
func IsPrintableASCII(text string) bool {
	return !strings.ContainsFunc(text, func(r rune) bool { return r < ' ' || r > '~' })
}

// Generate makes a valid name from a readable stem and the end of a UUID.
func Generate(stem, uuid string) string {
	const suffix = 12
	stem = strings.TrimRight(stem[:min(len(stem), MaxName-suffix-1)], "-")
	return stem + "-" + uuid[len(uuid)-suffix:]
}

func isWord(word string, allowed func(byte) bool, inner string) bool {
	if word == "" || len(word) > MaxName || !allowed(word[0]) || !allowed(word[len(word)-1]) {
		return false
	}
	for i := range len(word) {
		if !allowed(word[i]) && strings.IndexByte(inner, word[i]) < 0 {
			return false
		}
	}
	return true
}

func isLowerOrDigit(c byte) bool { return 'a' <= c && c <= 'z' || '0' <= c && c <= '9' }

func isLetterOrDigit(c byte) bool { return isLowerOrDigit(c) || 'A' <= c && c <= 'Z' }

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

// CheckSubdomain is CheckDotted without a limit on each part, as Kubernetes has it.
func CheckSubdomain(name string) error {
	switch {
	case name == "":
		return errRequired
	case len(name) > MaxDottedName:
		return fmt.Errorf("is %d characters long; the limit is %d", len(name), MaxDottedName)
	}
	odd := func(r rune) bool { return r > 127 || r != '-' && !isLowerOrDigit(byte(r)) }
	for part := range strings.SplitSeq(name, ".") {
		if part == "" || strings.Trim(part, "-") != part || strings.ContainsFunc(part, odd) {
			return fmt.Errorf("%s must be made of a-z, 0-9, '-' and '.', with a letter or digit at each end and beside each '.'", apierr.Quote(name))
		}
	}
	return nil
}

// OfType names the pool of a type, which is free text. A type that would do as a name is the name.
func OfType(text string) string {
	if CheckDotted(text) == nil {
		return text
	}
	sum := sha256.Sum256([]byte(text))
	return After(text, hex.EncodeToString(sum[:]))
}

// After is Generate for a stem of any text.
func After(text, uuid string) string {
	words := strings.FieldsFunc(strings.ToLower(text), func(r rune) bool { return r > 127 || !isLowerOrDigit(byte(r)) })
	if len(words) == 0 {
		words = []string{"x"}
	}
	return Generate(strings.Join(words, "-"), uuid)
}

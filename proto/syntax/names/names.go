// Package names holds the rules for names, labels and ids.
package names

import (
	"errors"
	"fmt"
	"net/netip"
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

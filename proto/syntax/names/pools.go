package names

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"strings"

	"github.com/roost/roost/proto/apierr"
)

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

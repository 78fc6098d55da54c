package codec

import (
	"bytes"
	"errors"
	"fmt"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// ToUTF8 returns text as editors and shells save it (UTF-8, or UTF-8 or UTF-16 with a byte-order mark) as plain UTF-8.
func ToUTF8(text []byte) ([]byte, error) {
	decoded, _, err := transform.Bytes(transform.Chain(unicode.BOMOverride(transform.Nop), encoding.UTF8Validator), text)
	if errors.Is(err, encoding.ErrInvalidUTF8) {
		return nil, fmt.Errorf("is not UTF-8 on line %d; save it as UTF-8", bytes.Count(decoded, []byte("\n"))+1)
	}
	return decoded, err
}

package codec

import (
	"bytes"
	"errors"
	"fmt"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// ToUTF8 returns text as editors and shells save it (UTF-8 or UTF-16, with or
// without a byte-order mark) as plain UTF-8.
func ToUTF8(text []byte) ([]byte, error) {
	text = bytes.TrimPrefix(text, []byte("\ufeff"))
	if order, ok := utf16Order(text); ok {
		if len(text)%2 != 0 {
			return nil, errors.New("is UTF-16 that ends in half a character")
		}
		decoded, _, err := transform.Bytes(unicode.UTF16(order, unicode.UseBOM).NewDecoder(), text)
		return decoded, err
	}
	if utf8.Valid(text) {
		return text, nil
	}
	number := 0
	for line := range bytes.Lines(text) {
		if number++; !utf8.Valid(line) {
			break
		}
	}
	return nil, fmt.Errorf("is not UTF-8 on line %d; save it as UTF-8", number)
}

// IsUTF16 reports whether ToUTF8 takes text for UTF-16.
func IsUTF16(text []byte) bool {
	_, ok := utf16Order(text)
	return ok
}

// utf16Order tells UTF-16 by its mark or by the zero half of a first ASCII character.
func utf16Order(text []byte) (unicode.Endianness, bool) {
	switch {
	case len(text) < 2:
		return unicode.LittleEndian, false
	case text[0] == 0xff && text[1] == 0xfe, text[0] != 0 && text[1] == 0:
		return unicode.LittleEndian, true
	case text[0] == 0xfe && text[1] == 0xff, text[0] == 0 && text[1] != 0:
		return unicode.BigEndian, true
	}
	return unicode.LittleEndian, false
}

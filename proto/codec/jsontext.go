package codec

import (
	"encoding/binary"
	"strconv"
	"time"

	"github.com/go-json-experiment/json/jsontext"
)

func (w *jsonWriter) text(text []byte) {
	if isPlain(text) {
		w.out = append(append(append(w.out, '"'), text...), '"')
		return
	}
	out, err := jsontext.AppendQuote(w.out, text)
	w.out = out
	w.fail(err)
}

// isPlain reports whether text is ASCII that needs no escape, as nearly all is. It looks at eight bytes at a time.
func isPlain(text []byte) bool {
	const ones, highs = 0x0101010101010101, 0x8080808080808080
	for ; len(text) >= 8; text = text[8:] {
		word := binary.LittleEndian.Uint64(text)
		// Among bytes below 0x80, a subtraction sets a high bit only if one of them is less than what is taken from it.
		if (word|(word-ones*' ')|((word^ones*'"')-ones)|((word^ones*'\\')-ones))&highs != 0 {
			return false
		}
	}
	for _, b := range text {
		if b < ' ' || b >= 0x80 || b == '"' || b == '\\' {
			return false
		}
	}
	return true
}

func (w *jsonWriter) time(shape shape, wire []byte) {
	first, second, err := firstTwo(wire)
	w.fail(err)
	seconds, nanos := int64(first.varint), int64(second.varint)
	w.out = append(w.out, '"')
	if shape == timestampShape {
		w.out = time.Unix(seconds, 0).UTC().AppendFormat(w.out, time.RFC3339)
		w.out = append(appendFraction(w.out[:len(w.out)-len("Z")], nanos), 'Z', '"')
		return
	}
	if seconds < 0 || nanos < 0 {
		w.out, seconds, nanos = append(w.out, '-'), -seconds, -nanos
	}
	w.out = append(appendFraction(strconv.AppendInt(w.out, seconds, 10), nanos), 's', '"')
}

// appendFraction writes 0, 3, 6 or 9 digits, as protobuf's JSON does.
func appendFraction(dst []byte, nanos int64) []byte {
	if nanos == 0 {
		return dst
	}
	padded := nanos + 1e9 // its leading 1 keeps the zeros, and becomes the point
	for padded%1000 == 0 {
		padded /= 1000
	}
	point := len(dst)
	dst = strconv.AppendInt(dst, padded, 10)
	dst[point] = '.'
	return dst
}

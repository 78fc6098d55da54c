package inside

import (
	"strings"
	"unicode/utf8"
)

// tail keeps the end of what is written to it, since that is where a command says why it failed.
type tail struct {
	limit int
	// kept grows to twice the limit before it is cut, so that a byte is moved once at most.
	kept    []byte
	written int64
}

func (t *tail) Write(piece []byte) (int, error) {
	t.kept = append(t.kept, piece...)
	t.written += int64(len(piece))
	if len(t.kept) >= 2*t.limit {
		t.kept = append(t.kept[:0], t.last()...)
	}
	return len(piece), nil
}

func (t *tail) last() []byte { return t.kept[max(0, len(t.kept)-t.limit):] }

// output returns the end as text and, only if it is not UTF-8, as bytes. Dropped counts the bytes before it.
func (t *tail) output() (text string, raw []byte, dropped int64) {
	end := t.last()
	whole := end
	if t.written > int64(len(end)) {
		whole = trimPartialRune(end)
	}
	if utf8.Valid(whole) {
		return string(whole), nil, t.written - int64(len(whole))
	}
	return strings.ToValidUTF8(string(end), string(utf8.RuneError)), end, t.written - int64(len(end))
}

// trimPartialRune drops the rest of a character that the cut went through, so that text stays text.
func trimPartialRune(text []byte) []byte {
	for range utf8.UTFMax - 1 {
		if len(text) > 0 && !utf8.RuneStart(text[0]) {
			text = text[1:]
		}
	}
	return text
}

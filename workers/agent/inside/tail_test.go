package inside

import (
	"slices"
	"strings"
	"testing"
)

func TestTailKeepsTheEndByteForByte(t *testing.T) {
	for _, c := range []struct {
		written, text, raw string
		dropped            int64
	}{
		{written: ""},
		{written: "12345678", text: "12345678"},
		{written: "a\uFFFD\x00", text: "a\uFFFD\x00"},
		{written: strings.Repeat("x", 100) + "an error", text: "an error", dropped: 100},
		{written: "😀abcde", text: "abcde", dropped: 4},
		{written: "\xff12345678", text: "12345678", dropped: 1},
		{written: "\x80a", text: "\uFFFDa", raw: "\x80a"},
		{written: "x\x80abcdef\xff", text: "\uFFFDabcdef\uFFFD", raw: "\x80abcdef\xff", dropped: 1},
	} {
		for _, size := range []int{1, 3, 200} {
			end := tail{limit: 8}
			for piece := range slices.Chunk([]byte(c.written), size) {
				if n, err := end.Write(piece); n != len(piece) || err != nil || len(end.kept) >= 2*end.limit {
					t.Fatalf("wrote %d of %d bytes with %v, and keeps %d", n, len(piece), err, len(end.kept))
				}
			}
			if text, raw, dropped := end.output(); text != c.text || string(raw) != c.raw || dropped != c.dropped {
				t.Errorf("%q in pieces of %d gives %q, %q and %d, want %+v", c.written, size, text, raw, dropped, c)
			}
		}
	}
}

package trace

import (
	"strings"
	"testing"
)

func TestClean(t *testing.T) {
	const trace, parent = "4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7"
	const ids = "-" + trace + "-" + parent + "-"
	for given, want := range map[string]string{
		"00" + ids + "03":        "00" + ids + "03",
		"cc" + ids + "09-future": "00" + ids + "01",
		"cc" + ids + "08":        "00" + ids + "00",
		"cc" + ids + "01.future": "",
		"00" + ids + "01-more":   "",
		"00" + ids + "01\n":      "",
		"ff" + ids + "01":        "",
		"00-" + strings.Repeat("0", 32) + "-" + parent + "-01": "",
		"00-" + trace + "-" + strings.Repeat("0", 16) + "-01":  "",
	} {
		if got := Clean(given); got != want {
			t.Errorf("%q gives %q, want %q", given, got, want)
		}
	}
}

package names_test

import (
	"strings"
	"testing"

	"github.com/roost/roost/proto/syntax/names"
)

func TestRules(t *testing.T) {
	longest := strings.Repeat("a", 63)
	for rule, c := range map[string]struct {
		check     func(string) error
		good, bad []string
	}{
		"name": {names.Check, []string{"a", "0", "a-1", longest}, []string{"", "A", "-a", "a-", "a.b", "a_b", "a b", "*", ">", "é", "a\n", longest + "a"}},
		"dotted": {
			names.CheckDotted,
			[]string{"a", "v1.2", strings.Repeat(longest+".", 3) + longest[:61]},
			[]string{"", ".", "..", "a..b", "a.", "a.*", "a/b", strings.Repeat(longest+".", 3) + longest[:62]},
		},
		"key":   {names.CheckLabelKey, []string{"Team", "a_b.c", "example.com/Tier"}, []string{"", "/a", "a/", "A.com/b", "a/b/c", "_a", longest + "a"}},
		"value": {names.CheckLabelValue, []string{"", "V1.2_b"}, []string{"a b", "-a", "a/b", longest + "a"}},
		"id":    {names.CheckCommandID, []string{"", "job 7/retry#1"}, []string{"a\r\nb", "é", strings.Repeat("a", 129)}},
	} {
		for _, text := range c.good {
			if err := c.check(text); err != nil {
				t.Errorf("%s %q: %v", rule, text, err)
			}
		}
		for _, text := range c.bad {
			if c.check(text) == nil {
				t.Errorf("%s %q was accepted", rule, text)
			}
		}
	}
}

func TestGeneratedNamesAreValid(t *testing.T) {
	const id = "0b9e3a0c-5d0f-4a53-9c0e-6f1d2b7a8c44"
	for _, stem := range []string{"a", strings.Repeat("a", 63), strings.Repeat("a-", 31) + "a"} {
		if name := names.Generate(stem, id); names.Check(name) != nil || !strings.HasSuffix(name, "a-6f1d2b7a8c44") {
			t.Errorf("%q gave %q", stem, name)
		}
	}
}

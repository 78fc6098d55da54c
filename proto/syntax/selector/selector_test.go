package selector_test

import (
	"testing"

	"github.com/roost/roost/proto/syntax/selector"
)

func TestMatches(t *testing.T) {
	labels := map[string]string{"team": "ml", "tier": "a", "empty": ""}
	for text, want := range map[string]bool{
		"": true, "team=ml": true, " team == ml ": true, "team=web": false, "team!=web": true, "other!=x": true, "team!=ml": false,
		"team": true, "other": false, "!other": true, "!empty": false, "empty=": true, "other=": false,
		"tier in (a, b),team=ml": true, "tier in (b)": false, "tier notin (a,b)": false, "other notin (a)": true, "team=ml,tier=b": false,
	} {
		parsed, err := selector.Parse(text)
		if err != nil || parsed.Matches(labels) != want {
			t.Errorf("%q: %v, want %v", text, err, want)
		}
	}
}

func TestFaults(t *testing.T) {
	for _, text := range []string{"=a", "a=b,", ",", "a in b", "a in (b", "a=b=c", "a b", "a=b c", "-a", "a=*", "!a=b", "a>1"} {
		if _, err := selector.Parse(text); err == nil {
			t.Errorf("%q was accepted", text)
		}
	}
}

package selector_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/roost/roost/proto/syntax/names"
	"github.com/roost/roost/proto/syntax/selector"
)

// byWords is the reference: it reads a selector that Parse has accepted word by word, without its expressions.
func byWords(text string, labels map[string]string) bool {
	spaced := strings.NewReplacer("!=", " ≠ ", "==", " = ", "=", " = ", "!", " ! ", "(", " ( ", ")", " ) ", ",", " , ")
	for words := strings.Fields(spaced.Replace(text)); len(words) > 0; {
		end := slices.Index(append(words, ","), ",")
		if len(words) > 2 && words[2] == "(" {
			end = slices.Index(words, ")") + 1
		}
		if !meets(words[:end], labels) {
			return false
		}
		words = words[min(end+1, len(words)):]
	}
	return true
}

func meets(term []string, labels map[string]string) bool {
	if term[0] == "!" {
		return !meets(term[1:], labels)
	}
	value, present := labels[term[0]]
	if len(term) == 1 {
		return present
	}
	values := strings.Split(strings.Trim(strings.Join(term[2:], ""), "()"), ",")
	return (present && slices.Contains(values, value)) == (term[1] == "=" || term[1] == "in")
}

func FuzzSelector(f *testing.F) {
	f.Add("team=ml, tier in (a, b),!trial", "team", "ml", "tier", "b")
	f.Add("example.com/a != ,in notin (in,),b==c,b", "example.com/a", "", "b", "c")
	f.Fuzz(func(t *testing.T, text, key, value, otherKey, otherValue string) {
		labels := map[string]string{key: value, otherKey: otherValue}
		if parsed, err := selector.Parse(text); err == nil {
			if got, want := parsed.Matches(labels), byWords(text, labels); got != want {
				t.Fatalf("it gives %t for %q", got, labels)
			}
		}
		for key, value := range labels {
			if names.CheckLabelKey(key) != nil || names.CheckLabelValue(value) != nil {
				return
			}
		}
		if own, err := selector.Parse(selector.Equal(labels).String()); err != nil || !own.Matches(labels) || own.Matches(nil) {
			t.Fatalf("the selector for %q is read as %q, %v", labels, own, err)
		}
	})
}

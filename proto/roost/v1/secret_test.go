package roostv1

import "testing"

func TestRedactHidesWhatACutLeavesOfASecret(t *testing.T) {
	confidences := &Confidences{Secrets: map[string]string{"long": "correct horse battery\n", "short": "abc"}}
	for text, want := range map[string]string{
		"key correct horse battery, abc": "key [secret], abc",
		"rse battery\nwas refused":       "[secret]was refused",
		"battery is not correct hor":     "[secret] is not [secret]",
		"rrect horse bat":                "[secret]",
		"a horse is not cor":             "a horse is not cor",
		"":                               "",
	} {
		if got := confidences.Redact(text); got != want {
			t.Errorf("%q gave %q, want %q", text, got, want)
		}
	}
}

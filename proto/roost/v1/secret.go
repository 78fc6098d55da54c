package roostv1

import (
	"cmp"
	"slices"
	"strings"
)

// SecretNames returns those that the spec refers to.
func (x *ExecutableSpec) SecretNames() (names []string) {
	for _, variable := range x.GetEnv() {
		if name := variable.GetSecret(); name != "" && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names
}

const (
	mask = "[secret]"
	// A shorter secret would only be given away by its mask.
	shortestMasked = 4
)

// Redact hides the secrets in text that a program has printed, and what is left of one where the text was cut.
func (x *Confidences) Redact(text string) string {
	hidden := x.hidden()
	start, end := 0, len(text)
	for _, value := range hidden {
		if len(text) >= shortestMasked && strings.Contains(value, text) {
			return mask
		}
		start, end = max(start, overlap(value, text)), min(end, len(text)-overlap(text, value))
	}
	middle := text[start:max(start, end)]
	for _, value := range hidden {
		middle = strings.ReplaceAll(middle, value, mask)
	}
	if start > 0 {
		middle = mask + middle
	}
	if end < len(text) {
		middle += mask
	}
	return middle
}

// overlap is the length of the longest end of a that b starts with, or 0 if that is too short to mask.
func overlap(a, b string) int {
	for length := min(len(a), len(b)); length >= shortestMasked; length-- {
		if strings.HasSuffix(a, b[:length]) {
			return length
		}
	}
	return 0
}

// hidden returns the longest first, since one may hold another.
func (x *Confidences) hidden() (hidden []string) {
	for _, value := range x.GetSecrets() {
		hidden = append(hidden, value, strings.TrimSpace(value))
	}
	for _, setting := range x.GetSettings() {
		if name := setting.GetName(); strings.Contains(name, "PASSWORD") || strings.Contains(name, "TOKEN") {
			hidden = append(hidden, setting.GetValue())
		}
	}
	slices.SortFunc(hidden, func(a, b string) int { return cmp.Compare(len(b), len(a)) })
	return slices.DeleteFunc(hidden, func(value string) bool { return len(value) < shortestMasked })
}

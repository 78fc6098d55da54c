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

// Redact hides the secrets in text that a program has printed. Very short ones would only be given away by that.
func (x *Confidences) Redact(text string) string {
	const shortest = 4
	var hidden []string
	for _, value := range x.GetSecrets() {
		hidden = append(hidden, value, strings.TrimSpace(value))
	}
	for _, setting := range x.GetSettings() {
		if name := setting.GetName(); strings.Contains(name, "PASSWORD") || strings.Contains(name, "TOKEN") {
			hidden = append(hidden, setting.GetValue())
		}
	}
	slices.SortFunc(hidden, func(a, b string) int { return cmp.Compare(len(b), len(a)) })
	for _, value := range hidden {
		if len(value) >= shortest {
			text = strings.ReplaceAll(text, value, "[secret]")
		}
	}
	return text
}

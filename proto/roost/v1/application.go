package roostv1

import (
	"slices"
	"strings"
)

// KindWord is the kind as subjects spell it. A manifest may say "ReplicaSet".
func (x *ComponentReference) KindWord() string { return strings.ToLower(x.GetKind()) }

// Declares reports whether the spec has a component by name.
func (x *ApplicationSpec) Declares(kind, name string) bool {
	return slices.ContainsFunc(x.GetComponents(), func(declared *ComponentReference) bool {
		return declared.GetName() == name && declared.KindWord() == kind
	})
}

// Covers reports whether the selector looks at objects of a kind. An absent one looks at none.
func (x *ComponentSelector) Covers(kind string) bool {
	return x != nil && (len(x.GetKinds()) == 0 || slices.ContainsFunc(x.GetKinds(), func(given string) bool { return strings.EqualFold(given, kind) }))
}

// Matches reports whether the selector finds an object of that kind with those labels.
func (x *ComponentSelector) Matches(kind string, labels map[string]string) bool {
	for key, wanted := range x.GetMatchLabels() {
		if value, present := labels[key]; !present || value != wanted {
			return false
		}
	}
	return x.Covers(kind)
}

// ChoresFail starts the warning of a pool that has an item on which a chore has failed.
const ChoresFail = "chores fail"

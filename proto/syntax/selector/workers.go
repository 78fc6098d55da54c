package selector

import (
	"strings"

	v1 "github.com/roost/roost/proto/roost/v1"
)

// OfWorkers returns the selector that asks for all that the given valid ones do.
func OfWorkers(all ...*v1.WorkerSelector) Selector {
	var (
		joined Selector
		parts  []string
	)
	for _, given := range all {
		if labels := Equal(given.GetMatchLabels()); !labels.Empty() {
			joined.terms, parts = append(joined.terms, labels.terms...), append(parts, labels.text)
		}
		for _, required := range given.GetMatchExpressions() {
			t, text := term{key: required.GetKey(), values: required.GetValues()}, required.GetKey()
			switch values := "(" + strings.Join(t.values, ",") + ")"; required.GetOperator() {
			case v1.WorkerSelector_Requirement_IN:
				text += " in " + values
			case v1.WorkerSelector_Requirement_NOT_IN:
				t.negated, text = true, text+" notin "+values
			case v1.WorkerSelector_Requirement_DOES_NOT_EXIST:
				t.negated, text = true, "!"+text
			default:
			}
			joined.terms, parts = append(joined.terms, t), append(parts, text)
		}
	}
	joined.text = strings.Join(parts, ",")
	return joined
}

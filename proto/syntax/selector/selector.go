// Package selector parses and applies label selectors such as
// "team=ml,tier in (a,b),!trial".
package selector

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/roost/roost/proto/apierr"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/syntax/names"
)

// MaxLength bounds a selector's text.
const MaxLength = 4096

// Selector matches the labels that meet all of its terms. The zero value matches all.
type Selector struct {
	text  string
	terms []term
}

type term struct {
	key     string
	values  []string // none: the key need only be present
	negated bool
}

var (
	presence   = regexp.MustCompile(`^(!?)\s*([^\s=!()]+)$`)
	equality   = regexp.MustCompile(`^([^\s=!()]+)\s*(==?|!=)\s*([^\s=!()]*)$`)
	membership = regexp.MustCompile(`^([^\s=!()]+)\s+(in|notin)\s*\(([^()]*)\)$`)
)

// Parse reads terms that commas separate: k=v, k!=v, k, !k, k in (a,b), k notin (a,b).
func Parse(text string) (Selector, error) {
	if len(text) > MaxLength {
		return Selector{}, fmt.Errorf("is %d bytes long; the limit is %d", len(text), MaxLength)
	}
	selector := Selector{text: text}
	if strings.TrimSpace(text) == "" {
		return selector, nil
	}
	for _, part := range splitTerms(text) {
		parsed, err := parseTerm(strings.TrimSpace(part))
		if err != nil {
			return Selector{}, err
		}
		selector.terms = append(selector.terms, parsed)
	}
	return selector, nil
}

// Equal returns the selector that asks for each of the given labels.
func Equal(labels map[string]string) Selector {
	var selector Selector
	var parts []string
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		selector.terms = append(selector.terms, term{key: key, values: []string{labels[key]}})
		parts = append(parts, key+"="+labels[key])
	}
	selector.text = strings.Join(parts, ",")
	return selector
}

// String returns text that parses to the same selector.
func (s Selector) String() string { return s.text }

// Empty reports whether the selector matches everything.
func (s Selector) Empty() bool { return len(s.terms) == 0 }

// Matches reports whether labels meet every term.
func (s Selector) Matches(labels map[string]string) bool {
	for _, t := range s.terms {
		value, present := labels[t.key]
		if met := present && (t.values == nil || slices.Contains(t.values, value)); met == t.negated {
			return false
		}
	}
	return true
}

func splitTerms(text string) []string {
	var parts []string
	start, inSet := 0, false
	for i, c := range text {
		switch {
		case c == '(' || c == ')':
			inSet = c == '('
		case c == ',' && !inSet:
			parts = append(parts, text[start:i])
			start = i + 1
		}
	}
	return append(parts, text[start:])
}

func parseTerm(text string) (term, error) {
	var t term
	if m := presence.FindStringSubmatch(text); m != nil {
		t = term{key: m[2], negated: m[1] == "!"}
	} else if m := equality.FindStringSubmatch(text); m != nil {
		t = term{key: m[1], negated: m[2] == "!=", values: []string{m[3]}}
	} else if m := membership.FindStringSubmatch(text); m != nil {
		t = term{key: m[1], negated: m[2] == "notin", values: strings.Split(m[3], ",")}
	} else {
		return t, fmt.Errorf("%s is not one of k=v, k!=v, k, !k, k in (a,b), k notin (a,b)", apierr.Quote(text))
	}
	for i, value := range t.values {
		t.values[i] = strings.TrimSpace(value)
		if err := names.CheckLabelValue(t.values[i]); err != nil {
			return t, err
		}
	}
	return t, names.CheckLabelKey(t.key)
}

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

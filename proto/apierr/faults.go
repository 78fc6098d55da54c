package apierr

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/agnivade/levenshtein"

	v1 "github.com/roost/roost/proto/roost/v1"
)

// MaxFaults bounds how many faulty fields one error lists.
const MaxFaults = 100

const maxQuoted = 80

// Faults collects the faulty fields of one request. The zero value is empty.
type Faults struct {
	fields []*v1.FieldFault
}

// Add records a fault. It keeps quiet about a field that is already faulty, or
// lies inside one: a value of the wrong type is not also "required".
func (f *Faults) Add(path, format string, args ...any) {
	if f.Full() || slices.ContainsFunc(f.fields, func(known *v1.FieldFault) bool { return within(path, known.GetPath()) }) {
		return
	}
	f.fields = append(f.fields, &v1.FieldFault{Path: path, Message: fmt.Sprintf(format, args...)})
}

// Full reports whether further faults would be left out.
func (f *Faults) Full() bool { return len(f.fields) == MaxFaults }

// Check records err, if there is one, as a fault of the field.
func (f *Faults) Check(path string, err error) {
	if err != nil {
		f.Add(path, "%s", err)
	}
}

// Err returns INVALID_ARGUMENT with every fault, or nil if there are none.
func (f *Faults) Err() error {
	if len(f.fields) == 0 {
		return nil
	}
	lines := make([]string, 0, len(f.fields)+1)
	for _, field := range f.fields {
		lines = append(lines, strings.TrimPrefix(field.GetPath()+": "+field.GetMessage(), ": "))
	}
	if f.Full() {
		lines = append(lines, "there may be more")
	}
	return &v1.Error{Code: v1.Error_INVALID_ARGUMENT, Message: strings.Join(lines, "; "), Fields: f.fields}
}

// Invalid returns INVALID_ARGUMENT for a single field.
func Invalid(path, format string, args ...any) error {
	var faults Faults
	faults.Add(path, format, args...)
	return faults.Err()
}

func within(path, parent string) bool {
	rest, ok := strings.CutPrefix(path, parent)
	return ok && (rest == "" || rest[0] == '.' || rest[0] == '[')
}

// Clip shortens a caller's text so that an error about it stays small.
func Clip(text string) string {
	if len(text) > maxQuoted {
		text = text[:maxQuoted] + "…"
	}
	return strings.ToValidUTF8(text, "")
}

// Quote makes a caller's text safe to show in a message.
func Quote(text string) string {
	return strconv.Quote(Clip(text))
}

// Suggest names the known word that is nearest to an unknown one or, if none is
// near, all of them.
func Suggest(word string, known []string) string {
	if len(known) == 0 {
		return "there are none"
	}
	word = strings.ToLower(Clip(word))
	distance := func(candidate string) int {
		candidate = strings.ToLower(candidate)
		if len(word) > 3 && strings.Contains(candidate, word) {
			return 2
		}
		return levenshtein.ComputeDistance(word, candidate)
	}
	nearest := slices.MinFunc(known, func(a, b string) int { return distance(a) - distance(b) })
	if distance(nearest) <= max(2, len(word)/2) {
		return fmt.Sprintf("did you mean %q?", nearest)
	}
	return "choose from " + strings.Join(known, ", ")
}

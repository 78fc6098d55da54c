package rules

import (
	"strings"

	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/codec"
	"github.com/roost/roost/proto/names"
	v1 "github.com/roost/roost/proto/roost/v1"
)

const (
	maxPathBytes = 4096
	maxArgs      = 1024
	// maxValueBytes is Linux's limit on one argument or variable.
	maxValueBytes = 128<<10 - 1
)

// CheckExecutable checks the spec at path.
func CheckExecutable(path string, spec *v1.ExecutableSpec, faults *apierr.Faults) {
	if strings.TrimSpace(spec.GetExecutablePath()) == "" {
		faults.Add(codec.FieldPath(path, "executablePath"), "is required")
	}
	checkSystemText(codec.FieldPath(path, "executablePath"), spec.GetExecutablePath(), maxPathBytes, faults)
	checkSystemText(codec.FieldPath(path, "workingDirectory"), spec.GetWorkingDirectory(), maxPathBytes, faults)

	args := codec.FieldPath(path, "args")
	if len(spec.GetArgs()) > maxArgs {
		faults.Add(args, "has %d items; the limit is %d", len(spec.GetArgs()), maxArgs)
	}
	for i, arg := range spec.GetArgs() {
		checkSystemText(codec.IndexPath(args, i), arg, maxValueBytes, faults)
	}

	seen := map[string]bool{}
	for i, variable := range spec.GetEnv() {
		entry, name := codec.IndexPath(codec.FieldPath(path, "env"), i), variable.GetName()
		switch namePath := codec.FieldPath(entry, "name"); {
		case name == "":
			faults.Add(namePath, "is required")
		case !names.IsPrintableASCII(name) || strings.Contains(name, "="):
			faults.Add(namePath, "%s must be printable ASCII without '='", apierr.Quote(name))
		case seen[name]:
			faults.Add(namePath, "%s is given twice", apierr.Quote(name))
		}
		seen[name] = true
		checkSystemText(codec.FieldPath(entry, "value"), name+"="+variable.GetValue(), maxValueBytes, faults)
	}
}

// checkSystemText refuses now what execve would refuse at every start.
func checkSystemText(path, text string, limit int, faults *apierr.Faults) {
	if len(text) > limit {
		faults.Add(path, "is %d bytes long; the limit is %d", len(text), limit)
	}
	if strings.ContainsRune(text, 0) {
		faults.Add(path, "must not hold a NUL character")
	}
}

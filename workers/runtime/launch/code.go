package launch

import (
	"slices"
	"strings"

	"github.com/roost/roost/proto/bundle"
)

// code returns the path of the run's bundle, if it or the program that it probes has one.
func (r *Run) code() (Path, bool) {
	if r.parent != nil {
		return r.parent.code()
	}
	if at := slices.IndexFunc(r.input.Paths, func(own Path) bool { return own.Variable == bundle.Variable }); at >= 0 {
		return r.input.Paths[at], true
	}
	return Path{}, false
}

// expandCodeDir replaces $ROOST_CODE_DIR at the start of a text, since no shell runs that would.
func (r *Run) expandCodeDir(text string) string {
	rest, starts := strings.CutPrefix(text, "$"+bundle.Variable)
	code, has := r.code()
	if !has || !starts || rest != "" && rest[0] != '/' {
		return text
	}
	return r.isolation.path(code) + rest
}

// executablePath is the spec's, with $ROOST_CODE_DIR expanded.
func (r *Run) executablePath() string { return r.expandCodeDir(r.input.Spec.GetExecutablePath()) }

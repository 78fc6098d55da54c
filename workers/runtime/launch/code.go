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
	if at := slices.IndexFunc(r.order.Paths, func(own Path) bool { return own.Variable == bundle.Variable }); at >= 0 {
		return r.order.Paths[at], true
	}
	return Path{}, false
}

// inCode resolves a text that starts with $ROOST_CODE_DIR, since no shell runs that would.
func (r *Run) inCode(text string) string {
	rest, starts := strings.CutPrefix(text, "$"+bundle.Variable)
	code, has := r.code()
	switch {
	case !has || !starts || rest != "" && rest[0] != '/':
		return text
	case r.inSandbox:
		return code.Inside + rest
	default:
		return code.Host + rest
	}
}

// executablePath is the spec's, resolved.
func (r *Run) executablePath() string { return r.inCode(r.order.Spec.GetExecutablePath()) }

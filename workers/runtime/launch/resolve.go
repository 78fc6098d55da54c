package launch

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/syntax/names"
	"github.com/roost/roost/workers/runtime/envfile"
)

// terminalType is the default $TERM of a program with a terminal.
const terminalType = "xterm-256color"

// resolved is what a program starts with, whichever execution type starts it.
type resolved struct {
	dir      string
	args     []string
	env      map[string]variable
	warnings []string
}

type variable struct {
	value             string
	inherited, secret bool
	// origin says where a value was written, for error messages. It is set only for a value that is still to be
	// expanded.
	origin string
	// fromFile is set for such a value from an env file. It may be a secret, so no error may quote it.
	fromFile bool
}

// resolve builds the environment in layers, each over the one before: the inherited variables, the server's secret
// settings, the env files, the spec's env, and Roost's own variables.
func (r *Run) resolve() (*resolved, error) {
	spec := r.input.Spec
	home := r.input.Home
	if home == "" {
		var err error
		if home, err = os.Getwd(); err != nil {
			home = "/" // the worker's directory has been removed
		}
	}
	s := &resolved{dir: under(home, r.expandCodeDir(spec.GetWorkingDirectory())), env: map[string]variable{}}
	r.inherit(s)
	if problem := r.input.Secrets.GetFault(); problem != "" {
		return nil, errors.New(problem)
	}
	for _, setting := range r.input.Secrets.GetSettings() {
		s.env[setting.GetName()] = variable{value: setting.GetValue(), secret: true}
	}
	for _, path := range spec.GetEnvFiles() {
		if err := s.readEnvFile(under(home, path)); err != nil {
			return nil, err
		}
	}
	for _, given := range spec.GetEnv() {
		if given.GetSecret() == "" {
			s.env[given.GetName()] = variable{value: given.GetValue(), origin: "env " + given.GetName()}
			continue
		}
		value, known := r.input.Secrets.GetSecrets()[given.GetSecret()]
		if !known {
			return nil, fmt.Errorf("the worker was not given secret %q", given.GetSecret())
		}
		s.env[given.GetName()] = variable{value: value, secret: true}
	}
	if err := r.expandAll(s); err != nil {
		return nil, err
	}
	r.addRoostVariables(s)
	return s, nil
}

// under resolves a relative path against home.
func under(home, path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(home, path)
}

// inherit copies the variables of the probed run, or the ambient ones. They are not expanded, since nobody wrote them
// as templates.
func (r *Run) inherit(s *resolved) {
	if r.input.Spec.GetAmbientEnvironment().GetBehavior() == v1.AmbientEnvironment_DO_NOT_INHERIT {
		return
	}
	if r.parent != nil {
		for name, held := range r.parent.resolved.env {
			s.env[name] = variable{value: held.value, inherited: true}
		}
		return
	}
	for _, entry := range r.isolation.ambientEnv() {
		if name, value, _ := strings.Cut(entry, "="); name != "" && !names.IsReservedVariable(name) {
			s.env[name] = variable{value: value, inherited: true}
		}
	}
}

func (s *resolved) readEnvFile(path string) error {
	file, err := envfile.Read(path)
	s.warnings = append(s.warnings, file.Warnings...)
	for _, given := range file.Variables {
		origin := fmt.Sprintf("%s:%d", path, given.Line)
		switch {
		case names.IsReservedVariable(given.Name):
			s.warnings = append(s.warnings, fmt.Sprintf("%s: %s is left out, as are all of ROOST_* and DEBUG_SESSION*", origin, given.Name))
		case given.Literal && !namesPort(given.Value):
			s.env[given.Name] = variable{value: given.Value}
		default:
			s.env[given.Name] = variable{value: given.Value, origin: origin, fromFile: true}
		}
	}
	return err
}

// expandAll expands the arguments and variables. It goes on past a value that waits for another executable, so that an
// invalid template is reported at once.
func (r *Run) expandAll(s *resolved) error {
	var waiting, invalid error
	expand := func(origin, text string, secret bool) string {
		expanded, err := r.Expand(text)
		if err != nil && secret && !namesPort(text) {
			err = errors.New("bad substitution; if {{ is plain text, put the value in single quotes")
		}
		if notYet, ok := errors.AsType[*NotYet](err); ok {
			waiting = cmp.Or(waiting, error(notYet))
		} else if err != nil && invalid == nil {
			invalid = fmt.Errorf("%s: %w", origin, err)
		}
		if strings.HasPrefix(text, "$") {
			return r.expandCodeDir(expanded)
		}
		return expanded
	}
	for i, arg := range r.input.Spec.GetArgs() {
		s.args = append(s.args, expand(fmt.Sprintf("args[%d]", i), arg, false))
	}
	for _, name := range s.names() {
		if given := s.env[name]; given.origin != "" {
			s.env[name] = variable{value: expand(given.origin, given.value, given.fromFile)}
		}
	}
	return cmp.Or(invalid, waiting)
}

// namesPort tells a value that is surely meant as a template from a password with {{ in it.
func namesPort(text string) bool {
	return strings.Contains(text, "portFor") || strings.Contains(text, "addressFor")
}

// addRoostVariables sets what the program needs to find its directory, terminal, port and paths.
func (r *Run) addRoostVariables(s *resolved) {
	if pwd := s.env["PWD"]; pwd.inherited {
		s.env["PWD"] = variable{value: s.dir, inherited: true}
	}
	if term, set := s.env["TERM"]; r.input.Spec.GetTerminal() != nil && (!set || term.inherited) {
		s.env["TERM"] = variable{value: terminalType}
	}
	if r.input.Serves {
		port := r.ports.find(mainPort)
		s.env["HOST"] = variable{value: r.isolation.listenAddress(port)}
		s.env["PORT"] = variable{value: strconv.Itoa(int(port.GetPort()))}
	}
	for _, own := range r.input.Paths {
		s.env[own.Variable] = variable{value: r.isolation.path(own)}
	}
	for _, own := range r.isolation.finalEnv(&r.input) {
		s.env[own.GetName()] = variable{value: own.GetValue()}
	}
}

// entries is the environment as execve takes it.
func (s *resolved) entries() (entries []string) {
	for _, name := range s.names() {
		entries = append(entries, name+"="+s.env[name].value)
	}
	return entries
}

func (s *resolved) names() []string { return slices.Sorted(maps.Keys(s.env)) }

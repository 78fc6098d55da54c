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
	"github.com/roost/roost/workers/runtime/sandbox"
)

// DoorVariable has the URL of an actor's own door.
const DoorVariable = "ROOST_SELF_URL"

// terminalType is the default $TERM of a program with a terminal.
const terminalType = "xterm-256color"

// settled is what a program starts with, whichever execution type starts it.
type settled struct {
	dir      string
	args     []string
	env      map[string]variable
	warnings []string
}

type variable struct {
	value             string
	inherited, secret bool
	// origin names the place of a value that is a template.
	origin   string
	fromFile bool
}

func (r *Run) settle() (*settled, error) {
	spec := r.order.Spec
	home := r.order.Home
	if home == "" {
		var err error
		if home, err = os.Getwd(); err != nil {
			home = "/" // the worker's directory has been removed
		}
	}
	s := &settled{dir: under(home, r.inCode(spec.GetWorkingDirectory())), env: map[string]variable{}}
	r.inherit(s)
	if fault := r.order.Confidences.GetFault(); fault != "" {
		return nil, errors.New(fault)
	}
	for _, setting := range r.order.Confidences.GetSettings() {
		s.env[setting.GetName()] = variable{value: setting.GetValue(), secret: true}
	}
	for _, path := range spec.GetEnvFiles() {
		if err := s.read(under(home, path)); err != nil {
			return nil, err
		}
	}
	for _, given := range spec.GetEnv() {
		s.env[given.GetName()] = variable{value: given.GetValue(), origin: "env " + given.GetName()}
		if given.GetSecret() == "" {
			continue
		}
		value, known := r.order.Confidences.GetSecrets()[given.GetSecret()]
		if s.env[given.GetName()] = (variable{value: value, secret: true}); !known {
			return nil, fmt.Errorf("the worker was not given secret %q", given.GetSecret())
		}
	}
	if err := r.expandAll(s); err != nil {
		return nil, err
	}
	r.addOwn(s)
	return s, nil
}

func under(home, path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(home, path)
}

// inherit takes values as they are: nobody wrote them as templates.
func (r *Run) inherit(s *settled) {
	if r.order.Spec.GetAmbientEnvironment().GetBehavior() == v1.AmbientEnvironment_DO_NOT_INHERIT {
		return
	}
	if r.parent != nil {
		for name, held := range r.parent.settled.env {
			s.env[name] = variable{value: held.value, inherited: true}
		}
		return
	}
	if r.inSandbox {
		return // the worker's environment may hold its secrets
	}
	for _, entry := range os.Environ() {
		if name, value, _ := strings.Cut(entry, "="); name != "" && !names.IsReservedVariable(name) {
			s.env[name] = variable{value: value, inherited: true}
		}
	}
}

func (s *settled) read(path string) error {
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

// expandAll goes on after a value that has to wait, so that a fault is told at once.
func (r *Run) expandAll(s *settled) (err error) {
	var waits, fault error
	expand := func(origin, text string, secret bool) string {
		expanded, err := r.Expand(text)
		if err != nil && secret && !namesPort(text) {
			err = errors.New("bad substitution; if {{ is plain text, put the value in single quotes")
		}
		if notYet, ok := errors.AsType[*NotYet](err); ok {
			waits = cmp.Or(waits, error(notYet))
		} else if err != nil && fault == nil {
			fault = fmt.Errorf("%s: %w", origin, err)
		}
		if strings.HasPrefix(text, "$") {
			return r.inCode(expanded)
		}
		return expanded
	}
	for i, arg := range r.order.Spec.GetArgs() {
		s.args = append(s.args, expand(fmt.Sprintf("args[%d]", i), arg, false))
	}
	for _, name := range s.names() {
		if given := s.env[name]; given.origin != "" {
			s.env[name] = variable{value: expand(given.origin, given.value, given.fromFile)}
		}
	}
	return cmp.Or(fault, waits)
}

// namesPort tells a value that is surely meant as a template from a password with {{ in it.
func namesPort(text string) bool {
	return strings.Contains(text, "portFor") || strings.Contains(text, "addressFor")
}

func (r *Run) addOwn(s *settled) {
	if pwd := s.env["PWD"]; pwd.inherited {
		s.env["PWD"] = variable{value: s.dir, inherited: true}
	}
	if term, set := s.env["TERM"]; r.order.Spec.GetTerminal() != nil && (!set || term.inherited) {
		s.env["TERM"] = variable{value: terminalType}
	}
	if r.order.Serves {
		port := r.ports.find(mainPort)
		s.env["HOST"], s.env["PORT"] = variable{value: r.listenAddress(port)}, variable{value: strconv.Itoa(int(port.GetPort()))}
	}
	for _, own := range r.order.Paths {
		if s.env[own.Variable] = (variable{value: own.Host}); r.inSandbox {
			s.env[own.Variable] = variable{value: own.Inside}
		}
	}
	if r.inSandbox && r.order.Door != nil {
		s.env[DoorVariable] = variable{value: sandbox.DoorURL()}
	}
	if r.inSandbox {
		return
	}
	for _, own := range r.order.Env {
		s.env[own.GetName()] = variable{value: own.GetValue()}
	}
}

// entries is the environment as execve takes it.
func (s *settled) entries() (entries []string) {
	for _, name := range s.names() {
		entries = append(entries, name+"="+s.env[name].value)
	}
	return entries
}

func (s *settled) names() []string { return slices.Sorted(maps.Keys(s.env)) }

// describe shows at most so much of the arguments and the environment, which go into the log.
func (r *Run) describe(executionType v1.ExecutableSpec_ExecutionType) *v1.Launch {
	const maxShownBytes, maxShownVariables = 128 << 10, 2048
	room := maxShownBytes
	show := func(text string) string {
		if len(text) > room {
			return "…"
		}
		room -= len(text)
		return clean(text)
	}
	launch := &v1.Launch{ExecutionType: executionType, Ports: r.ports.published(r.order.Host), CertificateDirectory: clean(r.certificateDirectory())}
	for _, arg := range r.settled.args {
		launch.Args = append(launch.Args, show(arg))
	}
	all := r.settled.names()
	for _, name := range all[:min(len(all), maxShownVariables)] {
		shown := &v1.EffectiveEnvVar{Name: show(name), Inherited: r.settled.env[name].inherited, Secret: r.settled.env[name].secret}
		if !shown.GetInherited() && !shown.GetSecret() {
			shown.Value = show(r.settled.env[name].value)
		}
		launch.Env = append(launch.Env, shown)
	}
	if r.order.Spec.GetTerminal() == nil {
		launch.StdOutFile, launch.StdErrFile = clean(r.order.Logs.Stdout.Path()), clean(r.order.Logs.Stderr.Path())
	}
	return launch
}

// clean makes a system's text fit for a protobuf string.
func clean(text string) string { return strings.ToValidUTF8(text, "?") }

package launch

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/workers/runtime/process"
	"github.com/roost/roost/workers/runtime/sandbox"
)

// signalBase is what a shell adds to the number of the signal that ended a command.
const signalBase = 128

// RunGuest runs a caller's command beside an actor's program, with that program's environment and
// directory. It returns the code as a shell would give it, or why the command did not start.
// Once wanted ends the command is stopped, and without grace if patient has ended too.
// It calls started once the command runs.
func (r *Run) RunGuest(wanted, patient context.Context, request *v1.ExecRequest, files [3]*os.File, started func()) (code int32, _ error) {
	switch running := r.instance.(type) {
	case *sandbox.Sandbox:
		dir, env := running.Surroundings()
		dir = under(dir, request.GetDirectory())
		code, err := running.RunGuest(wanted, patient, sandbox.Guest{
			Args: request.GetCommand(), Env: guestEnvironment(env, dir, request), Dir: dir, Files: files, Terminal: request.GetTerminal(), Started: started,
		})
		return int32(code), err
	case *process.Process:
		dir, name := under(r.settled.dir, request.GetDirectory()), request.GetCommand()[0]
		env := guestEnvironment(r.settled.entries(), dir, request)
		path, err := lookUp(name, dir, env)
		if err != nil {
			return 0, err
		}
		exit, err := running.RunGuest(wanted, patient, process.Guest{
			Name: name, Within: func(fork func() error) error {
				defer started()
				return r.guardingCode(fork)
			},
			Spec: process.Spec{Path: path, Args: request.GetCommand()[1:], Env: env, Dir: dir, Files: files, Terminal: request.GetTerminal()},
		})
		switch {
		case err != nil:
			return 0, err
		case exit.Code == nil:
			return -1, nil
		case exit.Signal != 0:
			return signalBase + int32(exit.Signal), nil
		}
		return *exit.Code, nil
	}
	return 0, errors.New("the actor runs in an IDE, which takes no commands")
}

func guestEnvironment(inherited []string, dir string, request *v1.ExecRequest) []string {
	env := slices.Clone(inherited)
	set := func(entry string) {
		name, _, _ := strings.Cut(entry, "=")
		env = append(slices.DeleteFunc(env, func(other string) bool { return strings.HasPrefix(other, name+"=") }), entry)
	}
	if set("PWD=" + dir); request.GetTerminal() {
		set("TERM=" + terminalType)
	}
	for _, entry := range request.GetEnv() {
		set(entry)
	}
	return env
}

// lookUp searches the guest's own PATH, as the program would, and leaves the search to the worker if it has none.
func lookUp(name, dir string, env []string) (string, error) {
	at := slices.IndexFunc(env, func(entry string) bool { return strings.HasPrefix(entry, "PATH=") })
	if at < 0 || strings.Contains(name, "/") {
		return name, nil
	}
	for _, folder := range filepath.SplitList(strings.TrimPrefix(env[at], "PATH=")) {
		path := filepath.Join(under(dir, folder), name)
		if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() && info.Mode()&0o111 != 0 {
			return path, nil
		}
	}
	return "", fmt.Errorf("the program %q is not found on the actor's PATH", name)
}

package launch

import (
	"context"
	"errors"
	"os"
	"slices"
	"strings"

	v1 "github.com/roost/roost/proto/roost/v1"
)

// command is a caller's command, with its directory and environment resolved.
type command struct {
	// args begins with the program's name.
	args, env []string
	dir       string
	// files are standard input, output and error.
	files    [3]*os.File
	terminal bool
	// started is called once the command runs.
	started func()
}

// Exec runs a caller's command beside an actor's program, with that program's environment and directory.
// It calls started once the command runs, and returns the exit code as a shell would give it, or why the command did
// not start. The end of ctx stops the command, and the end of graceCtx cuts its grace period short.
func (r *Run) Exec(ctx, graceCtx context.Context, request *v1.ExecRequest, files [3]*os.File, started func()) (code int32, _ error) {
	if r.can.execer == nil {
		return 0, errors.New("the actor runs in an IDE, which takes no commands")
	}
	dir, env := r.can.execer.execDefaults()
	dir = under(dir, request.GetDirectory())
	return r.can.execer.exec(ctx, graceCtx, command{
		args: request.GetCommand(), env: commandEnv(env, dir, request), dir: dir,
		files: files, terminal: request.GetTerminal(), started: started,
	})
}

// commandEnv sets $PWD, $TERM and the request's own variables over the inherited ones.
func commandEnv(inherited []string, dir string, request *v1.ExecRequest) []string {
	env := slices.Clone(inherited)
	set := func(entry string) {
		name, _, _ := strings.Cut(entry, "=")
		env = slices.DeleteFunc(env, func(other string) bool { return strings.HasPrefix(other, name+"=") })
		env = append(env, entry)
	}
	set("PWD=" + dir)
	if request.GetTerminal() {
		set("TERM=" + terminalType)
	}
	for _, entry := range request.GetEnv() {
		set(entry)
	}
	return env
}

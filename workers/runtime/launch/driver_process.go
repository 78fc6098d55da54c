package launch

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/roost/roost/workers/runtime/process"
)

// maxConcurrentStarts bounds the processes that are being started, since each start blocks a thread.
const maxConcurrentStarts = 4

// signalBase is what a shell adds to the number of the signal that ended a command.
const signalBase = 128

// processDriver runs programs as processes of the worker's machine.
type processDriver struct {
	// starting is a semaphore of size maxConcurrentStarts.
	starting chan struct{}
}

func newProcessDriver() processDriver {
	return processDriver{starting: make(chan struct{}, maxConcurrentStarts)}
}

func (processDriver) isolation() isolation { return onHost{} }
func (processDriver) allowsFallback() bool { return true }

func (d processDriver) start(_ context.Context, r *Run) (instance, error) {
	spec := process.Spec{
		Path: r.executablePath(), Args: r.resolved.args, Env: r.resolved.entries(), Dir: r.resolved.dir,
		Terminal: r.input.Spec.GetTerminal() != nil, Record: r.file(processFile),
	}
	program := &processInstance{run: r}
	if r.input.Serves {
		program.dir, program.env = spec.Dir, spec.Env
	}
	err := r.withReadOnlyCode(func() error {
		d.starting <- struct{}{}
		defer func() { <-d.starting }()
		return r.startWithStdio(r.openStdio, func(files [3]*os.File) (err error) {
			spec.Files = files
			program.Process, err = process.Start(spec)
			return err
		})
	})
	if err != nil {
		return nil, err
	}
	return program, nil
}

func (processDriver) adopt(r *Run) (instance, error) {
	found, err := r.adoptProcess()
	if err != nil {
		return nil, err
	}
	return &processInstance{Process: found, run: r}, nil
}

type processInstance struct {
	*process.Process
	run *Run
	// dir and env are what commands inherit. They are kept only for an actor, since nothing else takes commands.
	dir string
	env []string
}

var _ interface {
	freezer
	execer
	killer
	strayCounter
} = (*processInstance)(nil)

func (p *processInstance) identity() (string, int32) { return strconv.Itoa(p.Pid()), int32(p.Pid()) }

func (p *processInstance) execDefaults() (string, []string) { return p.dir, p.env }

func (p *processInstance) exec(ctx, graceCtx context.Context, cmd command) (int32, error) {
	path, err := lookPath(cmd.args[0], cmd.dir, cmd.env)
	if err != nil {
		return 0, err
	}
	exit, err := p.Exec(ctx, graceCtx, process.Command{
		Name: cmd.args[0],
		Spec: process.Spec{Path: path, Args: cmd.args[1:], Env: cmd.env, Dir: cmd.dir, Files: cmd.files, Terminal: cmd.terminal},
		Within: func(fork func() error) error {
			defer cmd.started()
			return p.run.withReadOnlyCode(fork)
		},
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

// lookPath searches the PATH in env, as the actor's program would. Without one it leaves the search to the worker's PATH.
func lookPath(name, dir string, env []string) (string, error) {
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

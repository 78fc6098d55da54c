package process

import (
	"context"
	"runtime"
	"time"
)

// ExecGrace is the time between SIGTERM and SIGKILL for a command whose caller has gone.
const ExecGrace = time.Second

// Command is a further program to run beside one that runs. Its Record and Adjust are not used.
type Command struct {
	Spec
	// Name is its first argument, argv[0].
	Name string
	// Within must call fork. It may do so on a thread whose namespaces the command is to inherit.
	Within func(fork func() error) error
}

// Exec runs a command until it exits. The end of ctx stops it with all in its session, and the end of graceCtx cuts
// its grace period short. The command carries the program's tag. So it needs no record, and what it leaves running is
// frozen, stopped and found after a crash together with the program.
func (p *Process) Exec(ctx, graceCtx context.Context, spec Command) (Exit, error) {
	path, err := locate(spec.Spec)
	if err != nil {
		return Exit{}, err
	}
	var pid int
	err = spec.Within(func() (err error) {
		pid, err = forkTagged(p.tree.Tag, path, append([]string{spec.Name}, spec.Args...), spec.attributes())
		return err
	})
	runtime.KeepAlive(spec.Files)
	if err != nil {
		return Exit{}, explain(path, err)
	}
	command := tree{
		identity:    identity{Tag: p.tree.Tag, Boot: BootID(), Leader: pid, Started: startTime(pid)},
		ownsSession: true, borrowedTag: true,
	}
	exited, ended := make(chan struct{}), make(chan struct{})
	cancelStop := context.AfterFunc(ctx, func() {
		defer close(ended)
		_, _ = command.end(graceCtx, Stop{Grace: ExecGrace}, exited) // what stays is ended with the program
	})
	exit := awaitChild(pid)
	close(exited)
	if !cancelStop() {
		<-ended
	}
	return exit, nil
}

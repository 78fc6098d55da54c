package process

import (
	"context"
	"runtime"
	"time"
)

// ExecGrace is how long a guest that nobody waits for any more has between SIGTERM and SIGKILL.
const ExecGrace = time.Second

// Command is a further program beside one that runs. Its Record and Adjust are not used.
type Command struct {
	Spec
	// Name is what it is called in its own arguments.
	Name string
	// Within calls fork in the surroundings that the guest is to inherit.
	Within func(fork func() error) error
}

// Exec runs a further program until it exits. Once wanted ends it stops that with all in its
// session, and at once if patient has ended too. The guest wears the program's mark: so it needs
// no record, and what it leaves running is frozen, stopped and found after a crash with the program.
func (p *Process) Exec(wanted, patient context.Context, spec Command) (Exit, error) {
	path, err := locate(spec.Spec)
	if err != nil {
		return Exit{}, err
	}
	var pid int
	err = spec.Within(func() (err error) {
		pid, err = forkMarked(p.tree.Mark, path, append([]string{spec.Name}, spec.Args...), spec.attributes())
		return err
	})
	runtime.KeepAlive(spec.Files)
	if err != nil {
		return Exit{}, explain(path, err)
	}
	guest := tree{identity: identity{Mark: p.tree.Mark, Boot: BootID(), Leader: pid, Started: startTime(pid)}, ours: true, guest: true}
	exited, ended := make(chan struct{}), make(chan struct{})
	spared := context.AfterFunc(wanted, func() {
		defer close(ended)
		_, _ = guest.end(patient, Stop{Grace: ExecGrace}, exited) // or else with the program
	})
	exit := awaitChild(pid)
	if close(exited); !spared() {
		<-ended
	}
	return exit, nil
}

package launch

import (
	"context"
	"net"

	"github.com/roost/roost/workers/runtime/process"
)

// A driver runs the programs of one execution type. Nothing outside the files driver_*.go knows which type a run has.
type driver interface {
	// isolation says how the driver's programs see the machine. A run is resolved for it before start is called.
	isolation() isolation
	// allowsFallback reports whether a run's next execution type may be tried after this one has failed.
	allowsFallback() bool
	// start starts a resolved run. It calls Run.saveLaunch before the program can exist, so that a worker which
	// crashes finds the program again.
	start(ctx context.Context, r *Run) (instance, error)
	// adopt finds the program that an earlier worker started for the run. The program may have exited already.
	adopt(r *Run) (instance, error)
}

// An instance is a program that a driver has started or adopted. It may have any of the abilities below too.
type instance interface {
	// identity returns the id by which the driver knows the program, and the pid of its newest process or 0.
	identity() (id string, pid int32)
	// Exited closes when the program has ended. Exit may be called after that.
	Exited() <-chan struct{}
	Exit() process.Exit
	// Stop ends the program and all that it started. An error means that the program may still run.
	Stop(context.Context, process.Stop) (killed bool, err error)
}

// abilities are the optional parts of an instance. One that it lacks is nil.
// The methods of Run in abilities.go, exec.go and probes.go say what each does, and what happens without it.
type abilities struct {
	freezer      freezer
	checkpointer checkpointer
	execer       execer
	prober       prober
	dialer       dialer
	killer       killer
	strayCounter strayCounter
	restarter    restarter
}

// abilitiesOf is the only place that asks an instance what it can do.
func abilitiesOf(program instance) (can abilities) {
	can.freezer, _ = program.(freezer)
	can.checkpointer, _ = program.(checkpointer)
	can.execer, _ = program.(execer)
	can.prober, _ = program.(prober)
	can.dialer, _ = program.(dialer)
	can.killer, _ = program.(killer)
	can.strayCounter, _ = program.(strayCounter)
	can.restarter, _ = program.(restarter)
	return can
}

// A freezer can be paused and resumed.
type freezer interface {
	Freeze() error
	Thaw()
}

// A checkpointer has memory that can be saved and restored.
type checkpointer interface {
	Checkpoint(ctx context.Context, dir string, finish func() error) error
	CheckpointAside(ctx context.Context, dir string, finish func() error) error
	MemoryBytes() int64
	MovedDatabase() string
	reclaim(ctx context.Context, r *Run) error
}

// An execer runs a caller's commands beside the program.
type execer interface {
	// execDefaults returns the working directory and the environment that a command inherits.
	execDefaults() (dir string, env []string)
	exec(ctx, graceCtx context.Context, cmd command) (code int32, err error)
}

// A prober runs the program of a health probe itself, because a program on the worker could not see into it.
type prober interface {
	// runProbe returns the exit code, and at most limit bytes from the end of the output.
	runProbe(ctx context.Context, check *Run, limit int) (code int, output string, err error)
}

// A dialer has a network of its own.
type dialer interface {
	Dial(ctx context.Context, port uint16) (net.Conn, error)
}

// A killer has its processes on this machine. Any goroutine may call its methods.
type killer interface {
	Pids() []int
	Kill()
}

// A strayCounter knows how many processes outlived the program.
type strayCounter interface {
	Strays() int
}

// A restarter may be started again by its driver, under a new pid.
type restarter interface {
	Restarted() <-chan struct{}
}

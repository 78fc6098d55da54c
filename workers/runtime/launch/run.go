package launch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/workers/runtime/process"
	"github.com/roost/roost/workers/runtime/terminal"
)

// The run's files, beside its logs.
const (
	processFile = "process.jsonl"
	launchFile  = "launch.pb"
	settledFile = "settings"
	unseenFile  = "terminal.out"
)

// Run is one run of a program. Only one goroutine may start and stop it.
type Run struct {
	launcher *Launcher
	order    Order
	ports    *portTable
	// parent is set if this is a probe's program.
	parent *Run

	// inSandbox says for which side of a sandbox the run has been settled.
	inSandbox bool
	// settled is kept after the launch only for probes and commands that inherit it.
	settled *settled

	launch       *v1.Launch
	instance     instance
	terminal     *terminal.Terminal
	unshown      int64
	releaseImage func()
	// cutOff is set for an adopted sandbox that cannot be reached.
	cutOff bool
	// printed is how long stdout and stderr were before this run.
	printed [2]int64
	// filledDisk is set by KillForDisk.
	filledDisk atomic.Bool
}

// instance is a program as one execution type runs it.
type instance interface {
	Exited() <-chan struct{}
	Exit() process.Exit
	// Stop returns an error if the program may still run.
	Stop(context.Context, process.Stop) (killed bool, err error)
}

// Prepare settles all that a program starts with, or says why it cannot. The error
// is a *NotYet if it only needs another executable. The caller must close the run.
func (l *Launcher) Prepare(order Order) (*Run, error) {
	r := &Run{launcher: l, order: order}
	if err := r.prepareFor(order.Spec.GetExecutionType()); err != nil {
		r.Close()
		return nil, err
	}
	return r, nil
}

// prepareFor settles the run again only for a fallback that leads into or out of a sandbox.
func (r *Run) prepareFor(executionType v1.ExecutableSpec_ExecutionType) (err error) {
	inSandbox := executionType == v1.ExecutableSpec_SANDBOX
	if r.settled != nil && inSandbox == r.inSandbox {
		return nil
	}
	if r.inSandbox = inSandbox; r.ports == nil || r.order.Serves {
		r.Close()
		r.ports = &portTable{taken: &r.launcher.takenPorts, private: inSandbox && r.order.Serves}
		defer r.ports.seal()
		if err := r.ports.declare(r.order); err != nil {
			return err
		}
	}
	r.settled, err = r.settle()
	return err
}

// Close gives the run's ports and its image back.
func (r *Run) Close() {
	if r == nil || r.parent != nil || r.ports == nil {
		return
	}
	if r.ports.release(); r.releaseImage != nil {
		r.releaseImage()
	}
}

// Start launches the program by the first execution type that can. Once ctx has ended
// it tries no fallback, and soon stops waiting for an IDE.
func (r *Run) Start(ctx context.Context) error {
	spec, log := r.order.Spec, r.order.Logs
	for _, warning := range r.settled.warnings {
		log.Notef("%s", warning)
	}
	if err := errors.Join(os.MkdirAll(r.order.Folder, 0o700), r.writeCertificates()); err != nil {
		return err
	}
	r.printed = [2]int64{log.Stdout.Size(), log.Stderr.Size()}
	types := slices.Concat([]v1.ExecutableSpec_ExecutionType{cmp.Or(spec.GetExecutionType(), v1.ExecutableSpec_PROCESS)}, spec.GetFallbackExecutionTypes())
	var failures []string
	for _, executionType := range types {
		err := r.startAs(ctx, executionType, failures)
		switch {
		case err == nil:
			if !r.hasProbePrograms() && (!r.order.Serves || r.inSandbox) {
				r.settled = nil
			}
			return nil
		case executionType == v1.ExecutableSpec_SANDBOX && r.launcher.sandboxes != nil:
			return err // or a program could get out of its sandbox by making that fail
		case len(types) == 1 || ctx.Err() != nil || r.order.Memory != "":
			return err
		}
		failures = append(failures, fmt.Sprintf("%s failed: %v", executionType, err))
		log.Notef("%s", failures[len(failures)-1])
	}
	return errors.New(strings.Join(failures, "; "))
}

func (r *Run) startAs(ctx context.Context, executionType v1.ExecutableSpec_ExecutionType, failures []string) error {
	if err := r.prepareFor(executionType); err != nil {
		return err
	}
	if err := r.saveSettled(); err != nil {
		return err
	}
	if r.launch = r.describe(executionType); len(failures) > 0 {
		r.launch.Message = clean("started as " + executionType.String() + ", after " + strings.Join(failures, "; "))
	}
	r.launch.Time = timestamppb.New(time.Now().Truncate(time.Microsecond))
	switch executionType {
	case v1.ExecutableSpec_PROCESS:
		return r.guardingCode(r.startProcess)
	case v1.ExecutableSpec_IDE:
		return r.startInIDE(ctx)
	case v1.ExecutableSpec_SANDBOX:
		return r.startInSandbox(ctx)
	default:
		return fmt.Errorf("this worker cannot run the execution type %s", executionType)
	}
}

// Launch says how the program was started.
func (r *Run) Launch() *v1.Launch { return r.launch }

// ForgetEnvironment frees the largest part of Launch, once that has been reported.
func (r *Run) ForgetEnvironment() { r.launch.Env, r.launch.Args = nil, nil }

// Terminal is nil if the program has none.
func (r *Run) Terminal() *terminal.Terminal { return r.terminal }

// Exited closes when the program itself has ended, or is lost. It must be stopped even then.
func (r *Run) Exited() <-chan struct{} { return r.instance.Exited() }

// HasExited does not wait.
func (r *Run) HasExited() bool {
	select {
	case <-r.Exited():
		return true
	default:
		return false
	}
}

// Exit says how the program ended. Call it after Exited, or after a Stop without an error.
func (r *Run) Exit() process.Exit { return r.blameDisk(r.instance.Exit()) }

// Grace is the time that the program gets to stop.
func (r *Run) Grace() time.Duration {
	if grace := r.order.Spec.GetStopGracePeriod(); grace != nil {
		return grace.AsDuration()
	}
	return r.launcher.settings.StopGrace
}

// Stop ends the program with all that it started, and takes in the last of its output.
// It hurries once ctx ends. An error means that the program may still run.
func (r *Run) Stop(ctx context.Context, how process.Stop) (killed bool, err error) {
	killed, err = r.instance.Stop(ctx, how)
	r.order.Logs.Drain()
	code := int32(-1)
	if err == nil && r.Exit().Code != nil {
		code = *r.Exit().Code
	}
	r.closeTerminal(code)
	return killed, err
}

func (r *Run) use(started instance, pid int) {
	r.instance, r.launch.Pid, r.launch.ExecutionId = started, int32(pid), strconv.Itoa(pid)
}

type freezable interface {
	Freeze() error
	Thaw()
}

// Freeze stops the program where it is, unless an IDE runs it. It must not overlap with Stop.
func (r *Run) Freeze() error {
	if p, ok := r.instance.(freezable); ok {
		return p.Freeze()
	}
	return nil
}

// Thaw undoes Freeze.
func (r *Run) Thaw() {
	if p, ok := r.instance.(freezable); ok {
		p.Thaw()
	}
}

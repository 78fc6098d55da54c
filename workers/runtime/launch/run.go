package launch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync/atomic"
	"time"

	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/sys/waits"
	"github.com/roost/roost/workers/runtime/process"
	"github.com/roost/roost/workers/runtime/terminal"
)

// Run is one run of a program. Only one goroutine may start and stop it.
type Run struct {
	launcher *Launcher
	input    Input
	// parent is set if this is a probe's program. It is the run that is probed.
	parent *Run

	// isolation is the one for which the ports, arguments and environment have been resolved.
	isolation isolation
	ports     *portTable
	// resolved is dropped after the start, unless the programs of probes inherit it.
	resolved *resolved

	launch   *v1.Launch
	instance instance
	can      abilities
	terminal *terminal.Terminal
	// releaseImage is set by a driver that holds an image for the run.
	releaseImage func()
	// severed is set by a driver that has adopted the run without some part of it. See Severed.
	severed string

	// logOffsets are the lengths of stdout and stderr before this run.
	logOffsets [2]int64
	// lostTerminalBytes counts the terminal's output that neither a client nor the disk took.
	lostTerminalBytes int64
	// filledDisk is set by KillForDisk.
	filledDisk atomic.Bool
}

// Prepare resolves all that a program starts with, or says why it cannot. The error is a *NotYet if the run only has
// to wait for another executable. The caller must close the run.
func (l *Launcher) Prepare(input Input) (*Run, error) {
	r := &Run{launcher: l, input: input}
	if err := r.resolveFor(l.driverOrProcess(input.Spec.GetExecutionType()).isolation()); err != nil {
		r.Close()
		return nil, err
	}
	return r, nil
}

// driverOrProcess takes an execution type that is missing or unknown for PROCESS.
func (l *Launcher) driverOrProcess(executionType v1.ExecutableSpec_ExecutionType) driver {
	if found, known := l.drivers[executionType]; known {
		return found
	}
	return l.drivers[v1.ExecutableSpec_PROCESS]
}

// resolveFor does nothing if the run is resolved for that isolation already, so a fallback gets the same settings.
func (r *Run) resolveFor(wanted isolation) (err error) {
	if r.resolved != nil && wanted == r.isolation {
		return nil
	}
	r.isolation = wanted
	// An executable's ports are on the worker either way. An actor's are private in a sandbox, so they are chosen again.
	if r.ports == nil || r.input.Serves {
		r.Close()
		r.ports = &portTable{taken: &r.launcher.takenPorts, private: wanted.ownNetwork() && r.input.Serves}
		defer r.ports.seal()
		if err := r.ports.declare(r.input); err != nil {
			return err
		}
	}
	r.resolved, err = r.resolve()
	return err
}

// Close releases the run's ports and its image. It takes a nil run.
func (r *Run) Close() {
	if r == nil || r.parent != nil || r.ports == nil {
		return
	}
	r.ports.release()
	if r.releaseImage != nil {
		r.releaseImage()
	}
}

// Start launches the program by the first execution type that can. Once ctx has ended
// it tries no fallback, and soon stops waiting for an IDE.
func (r *Run) Start(ctx context.Context) error {
	spec, log := r.input.Spec, r.input.Logs
	for _, warning := range r.resolved.warnings {
		log.Notef("%s", warning)
	}
	if err := errors.Join(os.MkdirAll(r.input.Folder, 0o700), r.writeCertificates()); err != nil {
		return err
	}
	r.logOffsets = [2]int64{log.Stdout.Size(), log.Stderr.Size()}

	types := []v1.ExecutableSpec_ExecutionType{cmp.Or(spec.GetExecutionType(), v1.ExecutableSpec_PROCESS)}
	types = append(types, spec.GetFallbackExecutionTypes()...)
	var failures []string
	for _, executionType := range types {
		err := r.startAs(ctx, executionType, failures)
		if err == nil {
			return nil
		}
		// Any other execution type would start without the saved memory.
		restoring := r.input.Memory != ""
		if len(types) == 1 || ctx.Err() != nil || restoring || !r.launcher.driverOrProcess(executionType).allowsFallback() {
			return err
		}
		failure := fmt.Sprintf("%s failed: %v", executionType, err)
		log.Notef("%s", failure)
		failures = append(failures, failure)
	}
	return errors.New(strings.Join(failures, "; "))
}

// startAs tries one execution type. The failures are those of the types before it.
func (r *Run) startAs(ctx context.Context, executionType v1.ExecutableSpec_ExecutionType, failures []string) error {
	driver, known := r.launcher.drivers[executionType]
	if !known {
		return fmt.Errorf("this worker cannot run the execution type %s", executionType)
	}
	if err := r.resolveFor(driver.isolation()); err != nil {
		return err
	}
	if err := r.saveResolved(); err != nil {
		return err
	}
	r.launch = r.describe(executionType, failures)
	program, err := driver.start(ctx, r)
	if err != nil {
		return err
	}
	r.attach(program)
	if !r.hasProbePrograms() {
		r.resolved = nil
	}
	return nil
}

// attach makes an instance the run's program.
func (r *Run) attach(program instance) {
	r.instance, r.can = program, abilitiesOf(program)
	r.launch.ExecutionId, r.launch.Pid = program.identity()
}

// Launch says how the program was started.
func (r *Run) Launch() *v1.Launch { return r.launch }

// ForgetEnvironment frees the largest part of Launch, once that has been reported.
func (r *Run) ForgetEnvironment() { r.launch.Env, r.launch.Args = nil, nil }

// Pid is that of the program's newest process, or 0.
func (r *Run) Pid() int32 {
	_, pid := r.instance.identity()
	return pid
}

// Sandboxed reports whether the program runs in a sandbox, and so has memory that can be saved.
func (r *Run) Sandboxed() bool { return r.isolation == inSandbox{} }

// Exited closes when the program itself has ended, or is lost. It must be stopped even then.
func (r *Run) Exited() <-chan struct{} { return r.instance.Exited() }

// HasExited reports whether Exited is closed.
func (r *Run) HasExited() bool { return waits.IsClosed(r.Exited()) }

// Exit says how the program ended. Call it after Exited, or after a Stop without an error.
func (r *Run) Exit() process.Exit {
	exit := r.instance.Exit()
	if exit.Over == nil && r.filledDisk.Load() {
		exit.Over = &process.Excess{Disk: true}
	}
	return exit
}

// Grace is the time that the program gets to stop before it is killed.
func (r *Run) Grace() time.Duration {
	if grace := r.input.Spec.GetStopGracePeriod(); grace != nil {
		return grace.AsDuration()
	}
	return r.launcher.settings.StopGrace
}

// Stop ends the program with all that it started, and collects the last of its output.
// The end of ctx cuts the grace period short. An error means that the program may still run.
func (r *Run) Stop(ctx context.Context, how process.Stop) (killed bool, err error) {
	killed, err = r.instance.Stop(ctx, how)
	r.input.Logs.Drain()
	code := int32(-1)
	if err == nil && r.Exit().Code != nil {
		code = *r.Exit().Code
	}
	r.closeTerminal(code)
	return killed, err
}

// End stops and closes a run, with the spec's grace period if gently is set.
func (r *Run) End(ctx context.Context, gently bool) (killed bool, _ error) {
	defer r.Close()
	var how process.Stop
	if gently {
		how.Grace = r.Grace()
	}
	return r.Stop(ctx, how)
}

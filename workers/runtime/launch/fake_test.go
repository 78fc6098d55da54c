package launch

import (
	"context"
	"testing"
	"time"

	"go.uber.org/zap"

	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/workers/runtime/process"
)

const (
	asProcess = v1.ExecutableSpec_PROCESS
	asSandbox = v1.ExecutableSpec_SANDBOX
	asIDE     = v1.ExecutableSpec_IDE
)

// fakeDriver starts nothing. It notes what it was given, and finds again what it has started.
type fakeDriver struct {
	sees       isolation
	noFallback bool
	// failure, if set, is the result of every start.
	failure error
	// program is the result of every other start, and of an adoption after one.
	program instance
	// given has the resolved settings of each start, failed or not.
	given   []*resolved
	started bool
}

func (d *fakeDriver) isolation() isolation { return d.sees }
func (d *fakeDriver) allowsFallback() bool { return !d.noFallback }

func (d *fakeDriver) start(_ context.Context, r *Run) (instance, error) {
	d.given = append(d.given, r.resolved)
	if d.failure != nil {
		return nil, d.failure
	}
	d.started = true
	return d.program, r.saveLaunch()
}

func (d *fakeDriver) adopt(*Run) (instance, error) {
	if !d.started {
		return nil, ErrNoRecord
	}
	return d.program, nil
}

// fakeInstance has none of the optional abilities.
type fakeInstance struct {
	exited chan struct{}
	stops  []process.Stop
}

func newFakeInstance() *fakeInstance { return &fakeInstance{exited: make(chan struct{})} }

func (*fakeInstance) identity() (string, int32) { return "fake", 7 }
func (p *fakeInstance) Exited() <-chan struct{} { return p.exited }
func (*fakeInstance) Exit() process.Exit        { return process.Exit{Code: new(int32(0))} }

func (p *fakeInstance) Stop(_ context.Context, how process.Stop) (bool, error) {
	p.stops = append(p.stops, how)
	close(p.exited)
	return false, nil
}

// fakeMachine has the drivers, and so the programs, that outlive a worker.
type fakeMachine struct {
	process, sandbox, ide *fakeDriver
}

func newFakeMachine() fakeMachine {
	return fakeMachine{
		process: &fakeDriver{sees: onHost{}, program: newFakeInstance()},
		sandbox: &fakeDriver{sees: inSandbox{}, program: newFakeInstance()},
		ide:     &fakeDriver{sees: onHost{}, program: newFakeInstance()},
	}
}

// launcher returns that of a newly started worker.
func (m fakeMachine) launcher() *Launcher {
	return &Launcher{
		settings: Settings{StopGrace: time.Minute, LogFileBytes: 1 << 20},
		logger:   zap.NewNop(),
		drivers:  map[v1.ExecutableSpec_ExecutionType]driver{asProcess: m.process, asSandbox: m.sandbox, asIDE: m.ide},
	}
}

// inputFor returns that of an executable with these execution types, in a new folder.
func inputFor(t *testing.T, l *Launcher, types ...v1.ExecutableSpec_ExecutionType) Input {
	t.Helper()
	folder := t.TempDir()
	spec := &v1.ExecutableSpec{ExecutablePath: "program", ExecutionType: types[0], FallbackExecutionTypes: types[1:]}
	return Input{Spec: spec, Folder: folder, Logs: l.Logs(folder)}
}

func prepare(t *testing.T, l *Launcher, input Input) *Run {
	t.Helper()
	run, err := l.Prepare(input)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(run.Close)
	return run
}

func start(t *testing.T, l *Launcher, input Input) *Run {
	t.Helper()
	run := prepare(t, l, input)
	if err := run.Start(t.Context()); err != nil {
		t.Fatal(err)
	}
	return run
}

func reservedPorts(l *Launcher) (count int) {
	for range l.takenPorts.Range {
		count++
	}
	return count
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

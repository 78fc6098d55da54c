package launch

import (
	"context"
	"errors"

	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/workers/runtime/process"
	"github.com/roost/roost/workers/runtime/sandbox"
	"github.com/roost/roost/workers/runtime/terminal"
)

// ErrNoRecord means that nothing was launched from a folder, unless its files were lost.
var ErrNoRecord = process.ErrNoRecord

// NothingLeft reports whether an error of Adopt says that there is no program.
func NothingLeft(err error) bool {
	return errors.Is(err, ErrNoRecord) || errors.Is(err, process.ErrNoTrace)
}

// Adopt returns the run that an earlier worker launched from the input's folder. It
// may have exited already. The caller must stop it and close it.
func (l *Launcher) Adopt(input Input) (*Run, error) {
	r := &Run{launcher: l, input: input}
	if err := r.loadLaunch(); err != nil {
		return nil, err
	}
	if socket := r.launch.GetTerminalSocketPath(); socket != "" && input.Spec.GetTerminal().GetSocketMode() != v1.Terminal_CONNECT {
		terminal.RemoveStale(socket)
	}
	driver := l.driverOrProcess(r.launch.GetExecutionType())
	r.isolation = driver.isolation()
	r.ports = &portTable{taken: &l.takenPorts, ports: r.launch.GetPorts(), sealed: true}

	probesErr := endProbes(input.Folder)
	program, err := driver.adopt(r)
	if probesErr != nil || err != nil {
		return nil, errors.Join(probesErr, err)
	}
	r.attach(program)
	r.loadResolved()
	for _, port := range r.launch.GetPorts() {
		r.ports.reserve(port.GetPort())
	}
	return r, nil
}

// adoptProcess finds the process that a driver started for the run, and reads its output again.
func (r *Run) adoptProcess() (*process.Process, error) {
	found, err := process.Adopt(r.file(processFile))
	if err != nil {
		// A sandbox's control group and state are made before its process, so they can be left without it.
		return nil, errors.Join(err, sandbox.EndLeftovers(r.input.Folder))
	}
	if err := r.input.Logs.Recapture(); err != nil {
		r.input.Logs.Notef("the program's output can no longer be read: %v", err)
	}
	return found, nil
}

// Severed names what an adopted run has lost with its earlier worker and cannot go on without, such as
// "its terminal". It is empty if the run can go on.
func (r *Run) Severed() string {
	if r.launch.GetTerminalSocketPath() != "" && r.terminal == nil {
		return "its terminal"
	}
	return r.severed
}

// EndLeftovers stops all that an earlier worker launched from the input's folder,
// with the spec's grace period if gently is set.
func (l *Launcher) EndLeftovers(ctx context.Context, input Input, gently bool) error {
	run, err := l.Adopt(input)
	if NothingLeft(err) {
		return nil
	}
	if err == nil {
		_, err = run.End(ctx, gently)
	}
	return err
}

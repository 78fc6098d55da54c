package launch

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"google.golang.org/protobuf/proto"

	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/workers/runtime/process"
	"github.com/roost/roost/workers/runtime/sandbox"
	"github.com/roost/roost/workers/runtime/terminal"
)

// ErrNoRecord means that nothing was launched from a folder, unless its files were lost.
var ErrNoRecord = process.ErrNoRecord

// save comes before each launch, so that a worker that restarts knows of it.
func (r *Run) save() error {
	wire, err := proto.Marshal(r.launch)
	if err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(r.order.Folder, launchFile), wire, 0o600)
}

// Adopt returns the run that an earlier worker launched from the order's folder. It
// may have exited already. The caller must stop it and close it.
func (l *Launcher) Adopt(order Order) (*Run, error) {
	r := &Run{launcher: l, order: order, launch: &v1.Launch{}}
	wire, err := os.ReadFile(filepath.Join(order.Folder, launchFile))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	if err != nil || proto.Unmarshal(wire, r.launch) != nil {
		r.launch = &v1.Launch{} // the process's own record may still do
	}
	if order.Spec.GetTerminal().GetSocketMode() != v1.Terminal_CONNECT && r.launch.GetTerminalSocketPath() != "" {
		terminal.RemoveStale(r.launch.GetTerminalSocketPath())
	}
	r.inSandbox = r.launch.GetExecutionType() == v1.ExecutableSpec_SANDBOX
	r.ports = &portTable{taken: &l.takenPorts, ports: r.launch.GetPorts(), sealed: true}
	if err := errors.Join(endProbes(order.Folder), r.findInstance()); err != nil {
		return nil, err
	}
	r.loadSettled()
	for _, port := range r.launch.GetPorts() {
		r.ports.hold(port.GetPort())
	}
	return r, nil
}

func (r *Run) findInstance() error {
	if r.launch.GetExecutionType() == v1.ExecutableSpec_IDE {
		if r.launch.GetExecutionId() == "" {
			return errors.New("the worker stopped before the IDE had answered, so the IDE may be running it")
		}
		r.instance = orphan{r.launcher.ide, r.launch.GetExecutionId()}
		return nil
	}
	found, err := process.Adopt(filepath.Join(r.order.Folder, processFile))
	switch {
	case err != nil:
		return errors.Join(err, sandbox.EndLeftovers(r.order.Folder))
	case r.inSandbox:
		r.adoptSandbox(found)
	default:
		r.use(found, found.Pid())
	}
	if err := r.order.Logs.Recapture(); err != nil {
		r.order.Logs.Notef("the program's output can no longer be read: %v", err)
	}
	return nil
}

// Severed says why an adopted run cannot go on, or is empty if it can.
func (r *Run) Severed() string {
	switch {
	case r.launch.GetExecutionType() == v1.ExecutableSpec_IDE:
		return "its connection to the IDE"
	case r.launch.GetTerminalSocketPath() != "" && r.terminal == nil:
		return "its terminal"
	case r.cutOff:
		return "its network"
	}
	return ""
}

// NothingLeft reports whether an error of Adopt says that there is no program.
func NothingLeft(err error) bool {
	return errors.Is(err, ErrNoRecord) || errors.Is(err, process.ErrNoTrace)
}

// EndLeftovers stops all that an earlier worker launched from the order's folder,
// with the spec's grace period if gently is set.
func (l *Launcher) EndLeftovers(ctx context.Context, order Order, gently bool) error {
	run, err := l.Adopt(order)
	if NothingLeft(err) {
		return nil
	}
	if err == nil {
		_, err = run.End(ctx, gently)
	}
	return err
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

func endProbes(folder string) (err error) {
	entries, _ := os.ReadDir(folder) // then there are none to be found
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), probeFolderPrefix) {
			err = errors.Join(err, process.EndLeftovers(filepath.Join(folder, entry.Name(), processFile)))
		}
	}
	return err
}

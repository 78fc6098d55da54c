package launch

import (
	"errors"
	"os"
	"path/filepath"
	"strconv"

	"github.com/roost/roost/workers/internal/process"
	"github.com/roost/roost/workers/internal/terminal"
)

// The run's files, beside its logs.
const (
	processFile  = "process.jsonl"
	launchFile   = "launch.pb"
	settingsFile = "settings"
	unseenFile   = "terminal.out"
)

func (r *Run) startProcess() error {
	r.launcher.starting <- struct{}{}
	defer func() { <-r.launcher.starting }()
	return r.startWithFiles(r.openFiles, func(files [3]*os.File) error {
		started, err := process.Start(process.Spec{
			Path: r.executablePath(), Args: r.settled.args, Env: r.settled.entries(), Dir: r.settled.dir,
			Files: files, Terminal: r.order.Spec.GetTerminal() != nil, Record: filepath.Join(r.order.Folder, processFile),
		})
		if err == nil {
			r.use(started, started.Pid())
		}
		return err
	})
}

// startWithFiles gives start the program's standard input, output and error.
func (r *Run) startWithFiles(open func() ([3]*os.File, error), start func([3]*os.File) error) error {
	if r.order.Withdrawn != nil && r.order.Withdrawn() {
		return errors.New("it was deleted")
	}
	files, err := open()
	if err == nil {
		err = r.save()
	}
	if err == nil {
		err = start(files)
	}
	for _, file := range files {
		if r.terminal == nil {
			_ = file.Close() // the program has its own copies
		}
	}
	if err != nil {
		r.order.Logs.Drain()
		r.closeTerminal(-1)
		r.terminal = nil
	}
	return err
}

func (r *Run) use(started instance, pid int) {
	r.instance, r.launch.Pid, r.launch.ExecutionId = started, int32(pid), strconv.Itoa(pid)
}

func (r *Run) openFiles() (files [3]*os.File, err error) {
	if spec := r.order.Spec.GetTerminal(); spec != nil {
		var device *os.File
		if r.terminal, device, err = terminal.Open(spec); err == nil {
			r.launch.TerminalSocketPath = clean(r.terminal.SocketPath())
		}
		return [3]*os.File{device, device, device}, err
	}
	log := r.order.Logs
	var faults [3]error
	files[0], faults[0] = os.Open(os.DevNull)
	files[1], faults[1] = log.Capture(&log.Stdout)
	files[2], faults[2] = log.Capture(&log.Stderr)
	return files, errors.Join(faults[:]...)
}

func (r *Run) closeTerminal(exitCode int32) {
	if r.terminal == nil {
		return
	}
	unseen, lost := r.terminal.Close(exitCode)
	if r.unshown = lost; os.WriteFile(filepath.Join(r.order.Folder, unseenFile), unseen, 0o600) != nil {
		r.unshown += int64(len(unseen))
	}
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

// LostOutput is how many bytes the disk did not take, or no client of the terminal. Call it after Stop.
func (r *Run) LostOutput() int64 { return r.unshown + r.order.Logs.Lost() }

// Strays is how many processes the program left behind. Call it after Stop.
func (r *Run) Strays() int {
	if p, ok := r.instance.(*process.Process); ok {
		return p.Strays()
	}
	return 0
}

// UnseenOutput is what the terminal of an ended run showed while no client was there.
func UnseenOutput(folder string) []byte {
	unseen, _ := os.ReadFile(filepath.Join(folder, unseenFile)) // then there is none
	return unseen
}

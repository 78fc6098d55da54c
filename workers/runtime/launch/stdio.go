package launch

import (
	"cmp"
	"errors"
	"os"
	"path/filepath"
	"strings"

	"github.com/roost/roost/workers/runtime/terminal"
)

// startWithStdio opens the program's standard input, output and error, saves the launch, and calls start with the
// files. After an error it leaves no pipe or terminal open.
func (r *Run) startWithStdio(open func() ([3]*os.File, error), start func([3]*os.File) error) error {
	if r.input.Cancelled != nil && r.input.Cancelled() {
		return errors.New("it was deleted")
	}
	files, err := open()
	if err == nil {
		err = r.saveLaunch()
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
		r.input.Logs.Drain()
		r.closeTerminal(-1)
		r.terminal = nil
	}
	return err
}

// openStdio returns a new terminal for all three files if the spec asks for one, and otherwise pipes to the logs.
func (r *Run) openStdio() (files [3]*os.File, err error) {
	if spec := r.input.Spec.GetTerminal(); spec != nil {
		var device *os.File
		if r.terminal, device, err = terminal.Open(spec); err == nil {
			r.launch.TerminalSocketPath = validUTF8(r.terminal.SocketPath())
		}
		return [3]*os.File{device, device, device}, err
	}
	log := r.input.Logs
	var errs [3]error
	files[0], errs[0] = os.Open(os.DevNull)
	files[1], errs[1] = log.Capture(&log.Stdout)
	files[2], errs[2] = log.Capture(&log.Stderr)
	return files, errors.Join(errs[:]...)
}

// closeTerminal keeps the output that no client has seen in a file, for one that attaches later.
func (r *Run) closeTerminal(exitCode int32) {
	if r.terminal == nil {
		return
	}
	unseen, lost := r.terminal.Close(exitCode)
	r.lostTerminalBytes = lost
	if err := os.WriteFile(r.file(unseenFile), unseen, 0o600); err != nil {
		r.lostTerminalBytes += int64(len(unseen))
	}
}

// Terminal is nil if the program has none.
func (r *Run) Terminal() *terminal.Terminal { return r.terminal }

// LostOutput is how many bytes of output reached neither the disk nor a client of the terminal. Call it after Stop.
func (r *Run) LostOutput() int64 { return r.lostTerminalBytes + r.input.Logs.Lost() }

// UnseenOutput is what the terminal of an ended run showed while no client was there.
func UnseenOutput(folder string) []byte {
	unseen, _ := os.ReadFile(filepath.Join(folder, unseenFile)) // a run without a terminal has no such file
	return unseen
}

// Tail is the end of what the program has printed. It is whole only after Stop.
func (r *Run) Tail(limit int64) string {
	log := r.input.Logs
	unseen := UnseenOutput(r.input.Folder)
	parts := [][]byte{
		log.Stdout.Last(limit/2, r.logOffsets[0]),
		log.Stderr.Last(limit/2, r.logOffsets[1]),
		unseen[max(0, int64(len(unseen))-limit):],
	}
	var tail string
	for _, portField := range parts {
		tail = strings.TrimSpace(tail + "\n" + r.Redact(string(portField)))
	}
	return tail
}

// Redact hides the run's secrets in text that is on its way to the log.
func (r *Run) Redact(text string) string {
	return cmp.Or(r.parent, r).input.Secrets.Redact(text)
}

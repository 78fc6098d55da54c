package launch

import (
	"cmp"
	"errors"
	"os"
	"path/filepath"
	"strings"

	"github.com/roost/roost/workers/runtime/terminal"
)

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

// LostOutput is how many bytes the disk did not take, or no client of the terminal. Call it after Stop.
func (r *Run) LostOutput() int64 { return r.unshown + r.order.Logs.Lost() }

// UnseenOutput is what the terminal of an ended run showed while no client was there.
func UnseenOutput(folder string) []byte {
	unseen, _ := os.ReadFile(filepath.Join(folder, unseenFile)) // then there is none
	return unseen
}

// Tail is the end of what the program has printed. It is whole only after Stop.
func (r *Run) Tail(limit int64) string {
	log := r.order.Logs
	unseen := UnseenOutput(r.order.Folder)
	parts := [][]byte{log.Stdout.Last(limit/2, r.printed[0]), log.Stderr.Last(limit/2, r.printed[1]), unseen[max(0, int64(len(unseen))-limit):]}
	var tail string
	for _, part := range parts {
		tail = strings.TrimSpace(tail + "\n" + r.Redact(string(part)))
	}
	return tail
}

// Redact hides the run's secrets in text that is on its way to the log.
func (r *Run) Redact(text string) string {
	return cmp.Or(r.parent, r).order.Confidences.Redact(text)
}

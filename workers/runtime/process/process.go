// Package process is a worker's PROCESS runtime: it starts a program, finds it again after a crash, and ends it
// together with all that it started.
package process

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"syscall"
	"time"
)

// Spec says what to start.
type Spec struct {
	// Path is a file, or a bare name to find on this process's PATH.
	Path string
	Args []string
	// Env is the whole environment.
	Env []string
	// Dir is absolute.
	Dir string
	// Files are standard input, output and error.
	Files [3]*os.File
	// Terminal makes standard input the program's controlling terminal.
	Terminal bool
	// Held, if set, becomes the process's descriptor 3, so that it stays open when this process dies.
	Held *os.File
	// Record is a file by which Adopt finds the program after a crash.
	Record string
	// Adjust, if set, may change the attributes just before the fork.
	Adjust func(*syscall.SysProcAttr)
}

// attributes has only the numbers of the files, so the caller must keep those alive until the fork.
func (spec Spec) attributes() *syscall.ProcAttr {
	files := []uintptr{spec.Files[0].Fd(), spec.Files[1].Fd(), spec.Files[2].Fd()}
	if spec.Held != nil {
		files = append(files, spec.Held.Fd())
	}
	return &syscall.ProcAttr{Dir: spec.Dir, Env: spec.Env, Files: files, Sys: &syscall.SysProcAttr{Setsid: true, Setctty: spec.Terminal}}
}

// Process is a started program. Only one goroutine may stop it.
type Process struct {
	tree   tree
	pid    int
	exited chan struct{}
	exit   Exit

	recording sync.Mutex
	record    string
}

// Start starts a program in a session of its own.
func Start(spec Spec) (*Process, error) {
	path, err := locate(spec)
	if err != nil {
		return nil, err
	}
	identity := identity{Tag: newTag(), Boot: BootID()}
	// The intent first: a crash just after the fork still leaves a trace.
	if err := (record{identity: identity}).write(spec.Record, os.O_TRUNC); err != nil {
		return nil, err
	}
	attributes := spec.attributes()
	if spec.Adjust != nil {
		spec.Adjust(attributes.Sys)
	}
	// No parent-death signal: the kernel sends it once for each of our threads that
	// the program passes through, and a second SIGTERM cuts many a save short.
	identity.Leader, err = forkTagged(identity.Tag, path, append([]string{spec.Path}, spec.Args...), attributes)
	runtime.KeepAlive(spec.Files)
	if err != nil {
		return nil, errors.Join(explain(path, err), os.Remove(spec.Record))
	}
	identity.Started = startTime(identity.Leader)
	p := newProcess(identity, spec.Record)
	p.tree.ownsSession = true
	err = record{identity: identity}.write(spec.Record, os.O_APPEND)
	go func() { p.finish(identity, awaitChild(identity.Leader)) }()
	if err != nil {
		_, stopErr := p.Stop(context.Background(), Stop{})
		return nil, errors.Join(err, stopErr)
	}
	return p, nil
}

func newProcess(identity identity, record string) *Process {
	ownTags.Store(identity.Tag, true)
	return &Process{tree: tree{identity: identity}, pid: identity.Leader, record: record, exited: make(chan struct{})}
}

// locate returns the program's path. It checks for the errors that exec would report with a misleading cause.
func locate(spec Spec) (string, error) {
	if info, err := os.Stat(spec.Dir); err != nil || !info.IsDir() {
		return "", fmt.Errorf("the working directory %s does not exist", spec.Dir)
	}
	path := spec.Path
	if !strings.Contains(path, "/") {
		found, err := exec.LookPath(path)
		if err != nil {
			return "", fmt.Errorf("the program %q is not found on the worker's PATH", path)
		}
		return found, nil
	}
	if !filepath.IsAbs(path) {
		path = filepath.Join(spec.Dir, path)
	}
	if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
		return "", fmt.Errorf("the program %s does not exist", path)
	}
	return path, nil
}

// explain adds the likely cause to an error of exec.
func explain(path string, err error) error {
	hints := map[syscall.Errno]string{
		syscall.ENOENT:  "; its interpreter or loader is missing, as when a script's #! line ends in CRLF",
		syscall.ENOEXEC: "; a script must start with #!, and a binary must be for this machine",
		syscall.EACCES:  "; it must be a file with the execute permission",
	}
	errno, _ := errors.AsType[syscall.Errno](err)
	return fmt.Errorf("%s cannot be run: %w%s", path, err, hints[errno])
}

func (p *Process) finish(identity identity, exit Exit) {
	p.recording.Lock()
	defer p.recording.Unlock()
	// If this write fails, a crash before the exit is reported loses only the exit code.
	_ = record{identity: identity, Exit: &exit}.write(p.record, os.O_APPEND)
	p.exit = exit
	close(p.exited)
}

// MoveRecord gives the program another Spec.Record.
func (p *Process) MoveRecord(path string) error {
	p.recording.Lock()
	defer p.recording.Unlock()
	err := os.Rename(p.record, path)
	if err == nil {
		p.record = path
	}
	return err
}

// Pid is that of the program itself.
func (p *Process) Pid() int { return p.pid }

// Exited closes when the program itself has ended. Its children may live on until Stop.
func (p *Process) Exited() <-chan struct{} { return p.exited }

// Exit says how the program ended. Call it after Exited.
func (p *Process) Exit() Exit { return p.exit }

// Freeze stops the program and its descendants where they are. It must not overlap with Stop.
func (p *Process) Freeze() error { return p.tree.freeze() }

// Thaw undoes Freeze.
func (p *Process) Thaw() { p.tree.thaw() }

// treeCopy is a copy of the tree that a goroutine other than the one that stops the program may use.
func (p *Process) treeCopy() *tree { return &tree{identity: p.tree.identity} }

// Pids are those of the program and its descendants. Any goroutine may call it.
func (p *Process) Pids() []int {
	pids, _ := p.treeCopy().members() // after an error none are known
	return pids
}

// Kill sends SIGKILL to the program and its descendants, and does not wait. Any goroutine may call it. Stop must still follow.
func (p *Process) Kill() {
	own := p.treeCopy()
	pids, _ := own.members() // after an error only its process group is reached
	own.signal(pids, syscall.SIGKILL)
	own.killGroup(p.exited)
}

// Strays is how many processes Stop found left over.
func (p *Process) Strays() int { return p.tree.strays }

// Stop says how to end a program. The zero value kills it at once.
type Stop struct {
	Grace time.Duration
	// Interrupt begins with a SIGINT to the process group, as a terminal does.
	Interrupt bool
}

// Stop sends one SIGTERM to the program, then one to each descendant that is left, and SIGKILL once the grace period
// or ctx is over. It reports whether it had to kill. The error is nil when no process is left, and Exited is closed
// then.
func (p *Process) Stop(ctx context.Context, how Stop) (killed bool, err error) {
	defer ownTags.Delete(p.tree.Tag)
	if killed, err = p.tree.end(ctx, how, p.exited); err != nil {
		return killed, err
	}
	select {
	case <-p.exited:
		return killed, nil
	case <-time.After(killTimeout):
		return killed, fmt.Errorf("process %d has not ended, though no signal reaches it", p.pid)
	}
}

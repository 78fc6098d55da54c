package inside

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
	"syscall"
	"time"

	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/workers/runtime/terminal"
)

const (
	exitNotStarted = 127
	// outputGrace is how long after a command's exit the processes that it has left may go on printing.
	outputGrace = 250 * time.Millisecond
	// maxPipeBytes bounds what is still read from a pipe after that.
	maxPipeBytes = 1 << 20
	chunkBytes   = 32 << 10
)

var chunks = sync.Pool{New: func() any { return new([chunkBytes]byte) }}

// command holds the standard streams of a command that is to be run.
type command struct {
	request *v1.ExecRequest
	// child has the command's ends of its standard input, output and error.
	child [3]*os.File
	// These are the worker's ends. Input is nil without stdin or a terminal, and errors is nil with a terminal.
	input, output, errors *os.File
}

// newCommand opens the streams. The caller must close them.
func newCommand(request *v1.ExecRequest) (*command, error) {
	c := &command{request: request}
	if request.GetTerminal() {
		master, device, err := terminal.OpenPair(terminal.SizeOrDefault(request.GetCols(), request.GetRows()))
		c.input, c.output, c.child = master, master, [3]*os.File{device, device, device}
		return c, err
	}
	var errs [3]error
	if request.GetStdin() {
		c.child[0], c.input, errs[0] = os.Pipe()
	} else {
		c.child[0], errs[0] = os.Open(os.DevNull)
	}
	c.output, c.child[1], errs[1] = os.Pipe()
	c.errors, c.child[2], errs[2] = os.Pipe()
	err := errors.Join(errs[:]...)
	if err != nil {
		c.close()
	}
	return c, err
}

func closeAll(files ...*os.File) {
	for _, file := range files {
		_ = file.Close() // it may be nil, or closed already
	}
}

func (c *command) close() { closeAll(append(c.child[:], c.input, c.output, c.errors)...) }

func (c *command) endInput() {
	if c.request.GetTerminal() {
		const endOfFileKey = 0x04
		_, _ = c.input.Write([]byte{endOfFileKey}) // fails only if the command has ended
	} else {
		closeAll(c.input)
	}
}

// run returns once the command has ended and its output is written. Wanted ends when the caller has gone.
func (a Actor) run(wanted context.Context, c *command, stdout, stderr io.Writer) (code int32, _ error) {
	var pumps sync.WaitGroup
	pumps.Go(func() { pump(c.output, stdout) })
	if c.errors != nil {
		pumps.Go(func() { pump(c.errors, stderr) })
	}
	running, stop := context.WithCancel(a.Awake)
	defer stop()
	defer context.AfterFunc(wanted, func() {
		// Stopping the command would make it run, so that waits until the actor is thawed.
		for a.Frozen() && running.Err() == nil {
			time.Sleep(outputGrace)
		}
		stop()
	})()
	a.SnapshotLock.Lock()
	started := sync.OnceFunc(a.SnapshotLock.Unlock)
	notStarted := cmp.Or(wanted.Err(), running.Err())
	if notStarted == nil {
		code, notStarted = a.Run.Exec(running, a.Awake, c.request, c.child, started)
	}
	started()
	closeAll(c.child[:]...)
	deadline := time.Now().Add(outputGrace)
	_ = c.output.SetReadDeadline(deadline)
	_ = c.errors.SetReadDeadline(deadline) // fails if it is nil
	pumps.Wait()
	switch {
	case a.Awake.Err() != nil || code != 0 && a.Run.HasExited():
		return 0, errAborted
	case notStarted != nil:
		_, _ = fmt.Fprintf(stderr, "roost: %v\n", notStarted) // fails only if the caller has gone
		return exitNotStarted, nil
	}
	return code, nil
}

// pump copies a command's output. It keeps reading after a write has failed, so that a command whose caller has gone does not block.
func pump(from *os.File, to io.Writer) {
	chunk, _ := chunks.Get().(*[chunkBytes]byte)
	defer chunks.Put(chunk)
	var err error
	for err == nil {
		var n int
		n, err = from.Read(chunk[:])
		if n > 0 {
			_, _ = to.Write(chunk[:n])
		}
	}
	conn, closed := from.SyscallConn()
	if closed != nil || !errors.Is(err, os.ErrDeadlineExceeded) {
		return
	}
	// A slow caller must not cost the command the output that is still on its way.
	_ = conn.Control(func(fd uintptr) {
		for taken := 0; taken < maxPipeBytes; {
			n, _ := syscall.Read(int(fd), chunk[:])
			if n <= 0 {
				return
			}
			_, _ = to.Write(chunk[:n])
			taken += n
		}
	})
}

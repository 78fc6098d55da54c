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
	// lastWords is how long what a command has left running may go on printing.
	lastWords = 250 * time.Millisecond
	// largestPipe bounds what is taken after that.
	largestPipe = 1 << 20
	chunkBytes  = 32 << 10
)

var chunks = sync.Pool{New: func() any { return new([chunkBytes]byte) }}

// command is the streams of one that is to be run.
type command struct {
	request *v1.ExecRequest
	// theirs are its standard input, output and error.
	theirs [3]*os.File
	// These are the worker's ends. Input is nil without stdin or a terminal, and errors is with a terminal.
	input, output, errors *os.File
}

// newCommand returns one that the caller must close.
func newCommand(request *v1.ExecRequest) (*command, error) {
	c := &command{request: request}
	if request.GetTerminal() {
		master, device, err := terminal.OpenPair(terminal.SizeOrDefault(request.GetCols(), request.GetRows()))
		c.input, c.output, c.theirs = master, master, [3]*os.File{device, device, device}
		return c, err
	}
	var faults [3]error
	if request.GetStdin() {
		c.theirs[0], c.input, faults[0] = os.Pipe()
	} else {
		c.theirs[0], faults[0] = os.Open(os.DevNull)
	}
	c.output, c.theirs[1], faults[1] = os.Pipe()
	c.errors, c.theirs[2], faults[2] = os.Pipe()
	err := errors.Join(faults[:]...)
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

func (c *command) close() { closeAll(append(c.theirs[:], c.input, c.output, c.errors)...) }

func (c *command) endInput() {
	if c.request.GetTerminal() {
		const endOfFileKey = 0x04
		_, _ = c.input.Write([]byte{endOfFileKey}) // the command has ended
	} else {
		closeAll(c.input)
	}
}

// run returns once the command has ended and its output is written. Wanted ends when the caller has gone.
func (a Actor) run(wanted context.Context, c *command, stdout, stderr io.Writer) (code int32, _ error) {
	var pumps sync.WaitGroup
	if pumps.Go(func() { pump(c.output, stdout) }); c.errors != nil {
		pumps.Go(func() { pump(c.errors, stderr) })
	}
	running, stop := context.WithCancel(a.Awake)
	defer stop()
	defer context.AfterFunc(wanted, func() {
		for a.Frozen() && running.Err() == nil {
			time.Sleep(lastWords)
		}
		stop()
	})()
	a.Moving.Lock()
	started := sync.OnceFunc(a.Moving.Unlock)
	notStarted := cmp.Or(wanted.Err(), running.Err())
	if notStarted == nil {
		code, notStarted = a.Run.RunGuest(running, a.Awake, c.request, c.theirs, started)
	}
	started()
	closeAll(c.theirs[:]...)
	_, _ = c.output.SetReadDeadline(time.Now().Add(lastWords)), c.errors.SetReadDeadline(time.Now().Add(lastWords)) // the second may be nil
	pumps.Wait()
	switch {
	case a.Awake.Err() != nil || code != 0 && a.Run.HasExited():
		return 0, errCut
	case notStarted != nil:
		_, _ = fmt.Fprintf(stderr, "roost: %v\n", notStarted) // the caller has gone
		return exitNotStarted, nil
	}
	return code, nil
}

// pump goes on past a writer's error, so that a command whose caller has gone can end in peace.
func pump(from *os.File, to io.Writer) {
	chunk, _ := chunks.Get().(*[chunkBytes]byte)
	defer chunks.Put(chunk)
	var err error
	for err == nil {
		var n int
		if n, err = from.Read(chunk[:]); n > 0 {
			_, _ = to.Write(chunk[:n])
		}
	}
	conn, closed := from.SyscallConn()
	if closed != nil || !errors.Is(err, os.ErrDeadlineExceeded) {
		return
	}
	// A slow caller must not cost the command the output that is still on its way.
	_ = conn.Control(func(fd uintptr) {
		for taken := 0; taken < largestPipe; {
			n, _ := syscall.Read(int(fd), chunk[:])
			if n <= 0 {
				return
			}
			_, _ = to.Write(chunk[:n])
			taken += n
		}
	})
}

package logs

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"syscall"
	"time"
)

// A program writes to named pipes, which it has open for reading too. So while the
// worker is down it gets no SIGPIPE: it waits once a pipe is full, until the next
// worker opens that again.
type pipe struct {
	from *os.File
	done chan struct{}
}

const chunkBytes = 64 << 10

// A pump borrows a buffer only while there is something to read.
var chunks = sync.Pool{New: func() any { return new([chunkBytes]byte) }}

func (s *Stream) pipePath() string { return filepath.Join(s.dir, s.name+".pipe") }

// Capture returns a file for a program to write to. The caller closes it once the
// program has it, and calls Drain in the end.
func (s *Set) Capture(stream *Stream) (*os.File, error) {
	if err := stream.Create(); err != nil {
		return nil, err
	}
	path := stream.pipePath()
	_ = os.Remove(path) // if it stays, Mkfifo fails
	if err := syscall.Mkfifo(path, 0o600); err != nil {
		return nil, &fs.PathError{Op: "mkfifo", Path: path, Err: err}
	}
	fd, err := syscall.Open(path, syscall.O_RDWR|syscall.O_CLOEXEC, 0)
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: path, Err: err}
	}
	file := os.NewFile(uintptr(fd), path)
	if err := s.listen(stream); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}

// CaptureFrom is Capture for a program that already has named pipes, as its output and its error. It moves them.
func (s *Set) CaptureFrom(pipes [2]string) error {
	for i, stream := range []*Stream{&s.Stdout, &s.Stderr} {
		if err := errors.Join(stream.Create(), os.Rename(pipes[i], stream.pipePath())); err != nil {
			return err
		}
	}
	return s.Recapture()
}

// Recapture goes on reading what a program that an earlier worker started prints.
func (s *Set) Recapture() error {
	for _, stream := range []*Stream{&s.Stdout, &s.Stderr} {
		if err := s.listen(stream); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

func (s *Set) listen(stream *Stream) error {
	from, err := os.OpenFile(stream.pipePath(), os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return err
	}
	conn, err := from.SyscallConn()
	if err != nil {
		return errors.Join(err, from.Close())
	}
	p := &pipe{from: from, done: make(chan struct{})}
	s.pipes = append(s.pipes, p)
	go func() {
		defer close(p.done)
		s.pump(conn, stream)
	}()
	return nil
}

func (s *Set) pump(conn syscall.RawConn, stream *Stream) {
	ended := false
	move := func(fd uintptr) (moved bool) {
		chunk, _ := chunks.Get().(*[chunkBytes]byte)
		defer chunks.Put(chunk)
		n, err := syscall.Read(int(fd), chunk[:])
		if n > 0 {
			s.Append(stream, chunk[:n])
		}
		ended = n <= 0 && !errors.Is(err, syscall.EAGAIN) && !errors.Is(err, syscall.EINTR)
		return !errors.Is(err, syscall.EAGAIN)
	}
	for !ended && conn.Read(move) == nil { //nolint:revive // move does the work
	}
	// Drain has ended the wait. Read what is left, but no more than a pipe can hold, in case some process still writes.
	const largestPipe = 1 << 20
	_ = conn.Control(func(fd uintptr) {
		for range largestPipe / chunkBytes {
			if ended || !move(fd) {
				return
			}
		}
	})
}

// Drain takes in what the pipes still hold, and closes them. The program must have ended.
func (s *Set) Drain() {
	for _, p := range s.pipes {
		_ = p.from.SetReadDeadline(time.Unix(0, 0)) // only ends the wait for more
		<-p.done
		_ = p.from.Close()
	}
	s.pipes = nil
}

// Package terminal gives a program on a worker a pseudo-terminal, and serves that to one client at a time in the
// frames of package hmp.
package terminal

import (
	"errors"
	"net"
	"os"
	"path/filepath"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/roost/roost/proto/hmp"
	v1 "github.com/roost/roost/proto/roost/v1"
)

const (
	defaultCols, defaultRows = 80, 24
	// maxUnseen is how much of the output is kept while no client takes it.
	maxUnseen = 64 << 10
	// These bound the input that is buffered until the program reads it.
	maxInputPieces, inputPieceBytes = 256, 4 << 10
	// writeTimeout is how long a client that reads nothing may hold the program up.
	writeTimeout = 10 * time.Second
	// drainTimeout bounds the wait for a terminal that some stray process keeps open.
	drainTimeout = 2 * writeTimeout
)

// Terminal is the worker's side of a pseudo-terminal.
type Terminal struct {
	master *os.File
	// device keeps the terminal alive while the program has it closed.
	device *os.File
	// input buffers what clients type, so that their other frames are handled while the program reads nothing.
	input  chan []byte
	socket socket
	// pumped closes when the program's side has closed.
	pumped chan struct{}
	closed chan struct{}

	mu     sync.Mutex
	size   hmp.Size
	client *client
	unseen []byte
	// lost counts the bytes that were pushed out of unseen.
	lost int64
	// exit is set once the terminal is closed.
	exit *int32
}

// Open returns a terminal, and the program's side of it, which it closes itself.
func Open(spec *v1.Terminal) (*Terminal, *os.File, error) {
	size := SizeOrDefault(uint32(spec.GetCols()), uint32(spec.GetRows()))
	master, device, err := OpenPair(size)
	if err != nil {
		return nil, nil, err
	}
	t, err := serve(master, device, size, spec.GetSocketMode(), spec.GetUdsPath())
	return t, device, err
}

// Adopt serves the terminal that an earlier worker opened, on the socket that it had. It closes both sides itself.
func Adopt(spec *v1.Terminal, socketPath string, master, device *os.File) (*Terminal, error) {
	size, err := unix.IoctlGetWinsize(int(device.Fd()), unix.TIOCGWINSZ)
	if err == nil && spec.GetUdsPath() == "" {
		err = os.Mkdir(filepath.Dir(socketPath), 0o700)
	}
	if err != nil {
		return nil, errors.Join(err, master.Close(), device.Close())
	}
	return serve(master, device, hmp.Size{Width: uint32(size.Col), Height: uint32(size.Row)}, spec.GetSocketMode(), socketPath)
}

func serve(master, device *os.File, size hmp.Size, mode v1.Terminal_SocketMode, socketPath string) (_ *Terminal, err error) {
	t := &Terminal{
		master: master, device: device, size: size,
		input: make(chan []byte, maxInputPieces), pumped: make(chan struct{}), closed: make(chan struct{}),
	}
	if t.socket, err = t.openSocket(mode, socketPath); err != nil {
		_, _ = master.Close(), device.Close()
		return nil, err
	}
	go t.pumpOutput()
	go t.pumpInput()
	return t, nil
}

// Master is the worker's side of the terminal.
func (t *Terminal) Master() *os.File { return t.master }

// resize needs t.mu.
func (t *Terminal) resize(size hmp.Size) error {
	err := SetSize(t.master, size)
	if err == nil {
		t.size = size
	}
	return err
}

func (t *Terminal) pumpOutput() {
	defer close(t.pumped)
	for buffer := make([]byte, 4096); ; {
		n, err := t.master.Read(buffer)
		if n > 0 {
			t.show(buffer[:n])
		}
		if err != nil {
			return
		}
	}
}

func (t *Terminal) pumpInput() {
	for {
		select {
		case piece := <-t.input:
			_, _ = t.master.Write(piece) // it fails once the program has ended, which Close reports
		case <-t.closed:
			return
		}
	}
}

// show sends output to the client, or keeps the end of it for the next one.
func (t *Terminal) show(output []byte) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.send(hmp.Frame{Type: hmp.Output, Payload: output}) {
		return
	}
	t.unseen = append(t.unseen, output...)
	over := max(0, len(t.unseen)-maxUnseen)
	t.unseen, t.lost = t.unseen[over:], t.lost+int64(over)
}

// Close tells the client that the program has ended, and returns the output that no
// client has seen: the part that is kept, and the length of the rest.
func (t *Terminal) Close(exitCode int32) (unseen []byte, lost int64) {
	_ = t.device.Close()
	_ = t.master.SetReadDeadline(time.Now().Add(drainTimeout)) // it is pollable
	<-t.pumped
	t.socket.close()
	t.mu.Lock()
	defer t.mu.Unlock()
	t.exit = &exitCode
	t.send(hmp.ExitFrame(exitCode))
	t.drop(t.client)
	close(t.closed)
	_ = t.master.Close()
	return t.unseen, t.lost
}

// Replay serves a client of a terminal whose program has ended.
func Replay(conn net.Conn, unseen []byte, exitCode int32) {
	ended := &Terminal{size: hmp.Size{Width: defaultCols, Height: defaultRows}, unseen: unseen, exit: &exitCode}
	ended.Serve(conn, "")
}

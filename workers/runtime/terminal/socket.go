package terminal

import (
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/sys/retry"
)

// A socket that the spec does not name gets a folder of its own under the temporary directory,
// since a path in the data directory might be too long for a socket.
const ownFolderPrefix = "roost-terminal-"

// redial spaces the attempts to reach a peer that listens.
var redial = retry.Backoff{First: 50 * time.Millisecond, Max: 2 * time.Second}

// socket is a terminal's Unix socket.
type socket struct {
	path     string
	listener *net.UnixListener // nil if the peer listens
}

// SocketPath is the socket in use.
func (t *Terminal) SocketPath() string { return t.socket.path }

func (t *Terminal) openSocket(mode v1.Terminal_SocketMode, path string) (s socket, err error) {
	s.path = path
	if mode == v1.Terminal_CONNECT {
		// The first dial comes before the program starts, so that a peer which is there misses nothing.
		conn, _ := dial(s.path)
		go t.keepDialing(s.path, conn)
		return s, nil
	}
	if s.path == "" {
		folder, err := os.MkdirTemp("", ownFolderPrefix)
		if err != nil {
			return s, err
		}
		s.path = filepath.Join(folder, "socket")
	}
	s.listener, err = net.ListenUnix("unix", &net.UnixAddr{Name: s.path, Net: "unix"})
	if errors.Is(err, syscall.EADDRINUSE) {
		return s, fmt.Errorf("the terminal's socket %s exists already; remove it, or choose another udsPath", s.path)
	}
	if err == nil {
		err = os.Chmod(s.path, 0o600)
	}
	if err != nil {
		s.close()
		return s, fmt.Errorf("the terminal's socket cannot be made: %w", err)
	}
	go t.keepAccepting(s.listener)
	return s, nil
}

func dial(path string) (*net.UnixConn, error) {
	return net.DialUnix("unix", nil, &net.UnixAddr{Name: path, Net: "unix"})
}

func (t *Terminal) keepAccepting(listener net.Listener) {
	for {
		conn, err := listener.Accept()
		if err == nil {
			t.Serve(conn, "")
		} else if errors.Is(err, net.ErrClosed) || !t.pause(redial.Max) {
			return
		}
	}
}

// keepDialing goes on for as long as the program runs.
func (t *Terminal) keepDialing(path string, conn *net.UnixConn) {
	for attempt := 0; ; attempt++ {
		if conn != nil {
			t.Serve(conn, "")
			attempt = 0
		}
		if !t.pause(redial.Delay(attempt)) {
			return
		}
		conn, _ = dial(path)
	}
}

// pause returns false if the terminal closes meanwhile.
func (t *Terminal) pause(delay time.Duration) bool {
	select {
	case <-t.closed:
		return false
	case <-time.After(delay):
		return true
	}
}

func (s socket) close() {
	if s.listener != nil {
		_ = s.listener.Close() // which removes the file
	}
	removeOwnFolder(s.path)
}

func removeOwnFolder(path string) {
	if folder := filepath.Dir(path); strings.HasPrefix(filepath.Base(folder), ownFolderPrefix) {
		_ = os.Remove(folder) // only if it is empty
	}
}

// RemoveStale removes the socket of a worker that was killed, unless somebody listens on it now.
func RemoveStale(path string) {
	conn, err := dial(path)
	if err == nil {
		_ = conn.Close()
	}
	if info, gone := os.Lstat(path); errors.Is(err, syscall.ECONNREFUSED) && gone == nil && info.Mode().Type() == os.ModeSocket {
		_ = os.Remove(path) // if it stays, the next listen reports that
		removeOwnFolder(path)
	}
}

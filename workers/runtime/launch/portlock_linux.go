package launch

import (
	"errors"
	"fmt"

	"golang.org/x/sys/unix"
)

// lockPort keeps the machine's other workers from choosing a number. A port looks free until its program
// listens, and two programs with one number would get each other's requests. The lock is an
// abstract socket's name, so it has the scope of a port and ends with this process.
func lockPort(number uint32) (unlock func(), ours bool) {
	socket, err := unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return func() {}, true // the launch fails next, and names the cause
	}
	unlock = func() { _ = unix.Close(socket) }
	if errors.Is(unix.Bind(socket, &unix.SockaddrUnix{Name: fmt.Sprint("@roost-port-", number)}), unix.EADDRINUSE) {
		unlock()
		return nil, false
	}
	return unlock, true
}

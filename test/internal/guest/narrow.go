package main

import (
	"fmt"
	"log"
	"net"
	"net/http"
	"syscall"
	"time"
	"unsafe"
)

// narrowListener is like that of Python's http.server: a short backlog, slowly emptied.
type narrowListener struct{ net.Listener }

// narrow also adds the route /drops: how many connections the kernel has turned away.
func narrow(listener net.Listener, backlog int) net.Listener {
	tcp, _ := listener.(*net.TCPListener)
	raw, err := tcp.SyscallConn()
	if err == nil {
		_ = raw.Control(func(fd uintptr) { err = syscall.Listen(int(fd), backlog) })
	}
	if err != nil {
		log.Fatal(err)
	}
	http.HandleFunc("/drops", func(w http.ResponseWriter, _ *http.Request) {
		const soMeminfo, drops = 55, 8 // Linux's SO_MEMINFO and SK_MEMINFO_DROPS
		var info [drops + 1]uint32
		size := uint32(unsafe.Sizeof(info))
		_ = raw.Control(func(fd uintptr) {
			_, _, errno := syscall.Syscall6(syscall.SYS_GETSOCKOPT, fd, syscall.SOL_SOCKET, soMeminfo, uintptr(unsafe.Pointer(&info)), uintptr(unsafe.Pointer(&size)), 0)
			_, _ = fmt.Fprint(w, info[drops], " errno ", int(errno))
		})
	})
	return narrowListener{listener}
}

func (l narrowListener) Accept() (net.Conn, error) {
	time.Sleep(2 * time.Millisecond)
	return l.Listener.Accept()
}

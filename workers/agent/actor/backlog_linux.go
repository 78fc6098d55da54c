package actor

import (
	"encoding/binary"
	"math"

	"golang.org/x/sys/unix"
)

// Offsets in the messages of sock_diag(7), behind the netlink header.
const (
	requestSize      = unix.SizeofNlMsghdr + 56 // inet_diag_req_v2
	requestFamily    = unix.SizeofNlMsghdr
	requestSocketID  = unix.SizeofNlMsghdr + 8
	requestCookie    = requestSocketID + 40
	replyQueued      = unix.SizeofNlMsghdr + 56 // inet_diag_msg's two queues, as a listener has them
	replyBacklog     = replyQueued + 4
	replyMinimumSize = replyBacklog + 4
)

// backlogFull reports whether the listener on a loopback port has a full accept queue. It is
// false if the kernel does not tell.
func backlogFull(port int) bool {
	socket, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, unix.NETLINK_SOCK_DIAG)
	if err != nil {
		return false
	}
	defer func() { _ = unix.Close(socket) }()

	native, request := binary.NativeEndian, make([]byte, requestSize)
	native.PutUint32(request, requestSize)
	native.PutUint16(request[4:], unix.SOCK_DIAG_BY_FAMILY)
	native.PutUint16(request[6:], unix.NLM_F_REQUEST)
	request[requestFamily], request[requestFamily+1] = unix.AF_INET, unix.IPPROTO_TCP
	binary.BigEndian.PutUint16(request[requestSocketID:], uint16(port))
	copy(request[requestSocketID+4:], []byte{127, 0, 0, 1})
	native.PutUint64(request[requestCookie:], math.MaxUint64) // any socket
	if _, err := unix.Write(socket, request); err != nil {
		return false
	}
	// The kernel has answered by the time that the write returns.
	reply := make([]byte, 1024)
	n, _, err := unix.Recvfrom(socket, reply, unix.MSG_DONTWAIT)
	if err != nil || n < replyMinimumSize || native.Uint16(reply[4:]) != unix.SOCK_DIAG_BY_FAMILY {
		return false
	}
	return native.Uint32(reply[replyQueued:]) >= max(1, native.Uint32(reply[replyBacklog:]))
}

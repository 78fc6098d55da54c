package process

import (
	"errors"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// pidfd lets a goroutine wait for a process without holding a thread.
type pidfd struct {
	*os.File
}

// openPidfd fails before Linux 5.10.
func openPidfd(pid int) (pidfd, error) {
	fd, err := unix.PidfdOpen(pid, unix.PIDFD_NONBLOCK)
	if err != nil {
		return pidfd{}, err
	}
	return pidfd{os.NewFile(uintptr(fd), "pidfd")}, nil
}

// await calls ready with the descriptor at each change of it, until that returns true.
func (p pidfd) await(ready func(fd int) bool) error {
	conn, err := p.SyscallConn()
	if err != nil {
		return err
	}
	return conn.Read(func(fd uintptr) bool { return ready(int(fd)) })
}

func hasEnded(fd int) bool {
	for {
		ready, err := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, 0)
		if !errors.Is(err, unix.EINTR) {
			return ready > 0
		}
	}
}

// awaitEnd waits for a process to end without holding a thread. It returns at once if the kernel cannot do that.
func awaitEnd(pid int) {
	if process, err := openPidfd(pid); err == nil {
		_, _ = process.await(hasEnded), process.Close()
	}
}

// awaitNonChild waits for a process that is not our child.
func awaitNonChild(pid int, started uint64) Exit {
	if process, err := openPidfd(pid); err == nil {
		defer func() { _ = process.Close() }()
		// The pid may have been reused before it was opened, so it is checked again.
		if isAlive(pid, started) && process.await(hasEnded) == nil {
			return process.exit(pid, started)
		}
	}
	for isAlive(pid, started) {
		time.Sleep(time.Second)
	}
	return Exit{Time: time.Now()}
}

// exit reads the status that the process keeps until it is reaped or, since Linux
// 6.15, the one that its pidfd keeps afterwards.
func (p pidfd) exit(pid int, started uint64) Exit {
	// Another user's status reads as 0.
	_, sameUser := quickTag(pid)
	if stat, _ := readStat(pid); sameUser && stat.ended && stat.started == started {
		return exitOf(stat.status)
	}
	exit := Exit{Time: time.Now()}
	_ = p.await(func(fd int) bool {
		info := unix.PidfdInfo{Mask: unix.PIDFD_INFO_EXIT}
		if unix.IoctlPidfdInfo(fd, &info) == nil && info.Mask&unix.PIDFD_INFO_EXIT != 0 {
			exit = exitOf(syscall.WaitStatus(info.Exit_code))
		}
		return true
	})
	return exit
}

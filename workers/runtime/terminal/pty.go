package terminal

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"os"
	"syscall"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"

	"github.com/roost/roost/proto/hmp"
)

// SizeOrDefault replaces a width or a height of 0 with the default.
func SizeOrDefault(cols, rows uint32) hmp.Size {
	return hmp.Size{Width: cmp.Or(cols, defaultCols), Height: cmp.Or(rows, defaultRows)}
}

// OpenPair returns the two sides of a bare pseudo-terminal. The master takes deadlines.
func OpenPair(size hmp.Size) (master, device *os.File, _ error) {
	blocking, device, err := pty.Open()
	if err != nil {
		return nil, nil, fmt.Errorf("open a terminal: %w", err)
	}
	if master, err = pollable(blocking); err == nil {
		err = SetSize(master, size)
	}
	if err != nil {
		_, _ = master.Close(), device.Close()
		return nil, nil, err
	}
	return master, device, nil
}

// pollable replaces a file with one whose reads hold no thread and can be cancelled.
func pollable(file *os.File) (*os.File, error) {
	defer func() { _ = file.Close() }()
	fd, err := unix.FcntlInt(file.Fd(), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	if err := syscall.SetNonblock(fd, true); err != nil {
		return nil, errors.Join(err, syscall.Close(fd))
	}
	return os.NewFile(uintptr(fd), file.Name()), nil
}

// SetSize changes the size of a terminal, by its master.
func SetSize(master *os.File, size hmp.Size) error {
	if min(size.Width, size.Height) == 0 || max(size.Width, size.Height) > math.MaxInt16 {
		return fmt.Errorf("a terminal cannot be %d by %d", size.Width, size.Height)
	}
	conn, err := master.SyscallConn()
	if err != nil {
		return err
	}
	closed := conn.Control(func(fd uintptr) {
		err = unix.IoctlSetWinsize(int(fd), unix.TIOCSWINSZ, &unix.Winsize{Col: uint16(size.Width), Row: uint16(size.Height)})
	})
	return cmp.Or(closed, err)
}

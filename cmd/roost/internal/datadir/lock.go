package datadir

import (
	"context"
	"errors"
	"fmt"
	"os"
	"syscall"
	"time"

	"github.com/gofrs/flock"
)

// ErrInUse means that another process holds the directory.
var ErrInUse = errors.New("is in use by another roost process")

// There are two locks, because a child process has all its parent's files and ports from fork to exec, and killing
// the parent does not end it. No child inherits ownerLock, so that tells whether the owner is alive. Children do
// inherit filesLock, so that is free only once they have closed the owner's files and ports too.
const (
	ownerLock = "roost.lock"
	filesLock = "files.lock"

	childTimeout = 10 * time.Second
	childPoll    = 5 * time.Millisecond
)

// Lock makes the directory if need be, and holds it until unlock or the end of the process.
func (d Dir) Lock() (unlock func() error, err error) {
	if err := os.MkdirAll(string(d), 0o700); err != nil {
		return nil, fmt.Errorf("make the data directory: %w", err)
	}
	owner, err := os.OpenFile(d.path(ownerLock), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, d.notLocked(err)
	}
	files := flock.New(d.path(filesLock))
	unlock = func() error { return errors.Join(files.Unlock(), owner.Close()) }
	err = syscall.FcntlFlock(owner.Fd(), syscall.F_SETLK, &syscall.Flock_t{Type: syscall.F_WRLCK})
	if errors.Is(err, syscall.EACCES) {
		err = syscall.EAGAIN // POSIX allows either
	}
	if err == nil {
		waiting, cancel := context.WithTimeout(context.Background(), childTimeout)
		defer cancel()
		_, err = files.TryLockContext(waiting, childPoll)
	}
	if err != nil {
		return nil, errors.Join(d.notLocked(err), unlock())
	}
	if err := d.checkFormat(); err != nil {
		return nil, errors.Join(err, unlock())
	}
	return unlock, nil
}

func (d Dir) notLocked(cause error) error {
	if errors.Is(cause, syscall.EAGAIN) || errors.Is(cause, context.DeadlineExceeded) {
		return fmt.Errorf("the data directory %s %w; stop that one, or choose another --data-dir", d, ErrInUse)
	}
	return fmt.Errorf("lock the data directory: %w", cause)
}

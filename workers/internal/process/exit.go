package process

import (
	"errors"
	"fmt"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// Exit is how a program ended.
type Exit struct {
	Time time.Time `json:"time"`
	// Code is nil if it is not known, and -1 if a signal ended the program.
	Code   *int32         `json:"code,omitempty"`
	Signal syscall.Signal `json:"signal,omitempty"`
}

// String reads "exited with code 3" or "was ended by SIGKILL".
func (e Exit) String() string {
	switch {
	case e.Code == nil:
		return "ended, and its exit code is not known"
	case e.Signal == 0:
		return fmt.Sprint("exited with code ", *e.Code)
	case unix.SignalName(e.Signal) == "":
		return fmt.Sprint("was ended by signal ", int(e.Signal))
	}
	return "was ended by " + unix.SignalName(e.Signal)
}

func exitOf(status syscall.WaitStatus) Exit {
	exit := Exit{Time: time.Now(), Code: new(int32(status.ExitStatus()))}
	if status.Signaled() {
		exit.Signal = status.Signal()
	}
	return exit
}

func awaitChild(pid int) Exit {
	awaitEnd(pid)
	for {
		var status syscall.WaitStatus
		switch _, err := syscall.Wait4(pid, &status, 0, nil); {
		case err == nil:
			return exitOf(status)
		case !errors.Is(err, syscall.EINTR):
			return Exit{Time: time.Now()}
		}
	}
}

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
	// Over is set if it was killed for going over a limit.
	Over *Excess `json:"-"`
}

// Excess names the limit that a program was killed for going over.
type Excess struct {
	// Disk is set for the limit on disk space, and unset for that on memory.
	Disk bool
	// Limit is as its spec has it. It is empty if it was the worker that ran short.
	Limit string
}

// String reads "exited with code 3" or "was ended by SIGKILL".
func (e Exit) String() string {
	switch {
	case e.Over != nil && e.Over.Disk && e.Over.Limit == "":
		return "was killed for filling its worker's disk"
	case e.Over != nil && e.Over.Disk:
		return "was killed for going over its disk limit of " + e.Over.Limit
	case e.Over != nil && e.Over.Limit != "":
		return "was killed for going over its memory limit of " + e.Over.Limit
	case e.Over != nil:
		return "was killed when its worker ran out of memory"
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

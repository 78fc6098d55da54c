package process

import (
	"bytes"
	"errors"
	"os"
	"strconv"
	"strings"
	"sync"
	"syscall"

	"github.com/roost/roost/proto/sys/disk"
)

// BootID is new each time the machine starts.
func BootID() string { return bootID() }

var bootID = sync.OnceValue(func() string {
	id, _ := os.ReadFile("/proc/sys/kernel/random/boot_id") // without it, start times still differ
	return strings.TrimSpace(string(id))
})

// forkCount is how many processes and threads the machine has made, or 0 if it does not tell.
func forkCount() uint64 {
	buffer, _ := statBuffers.Get().(*bytes.Buffer)
	defer statBuffers.Put(buffer)
	fd, err := syscall.Open("/proc/stat", syscall.O_RDONLY|syscall.O_CLOEXEC, 0)
	if err != nil {
		return 0
	}
	file := os.NewFile(uintptr(fd), "/proc/stat") // unlike os.Open, this does not involve the poller
	buffer.Reset()
	if _, err := buffer.ReadFrom(file); errors.Join(err, file.Close()) != nil {
		return 0
	}
	_, rest, _ := bytes.Cut(buffer.Bytes(), []byte("\nprocesses "))
	digits, _, _ := bytes.Cut(rest, []byte("\n"))
	count, _ := strconv.ParseUint(string(digits), 10, 64)
	return count
}

var statBuffers = sync.Pool{New: func() any { return new(bytes.Buffer) }}

type procStat struct {
	parent, session int
	// started is in clock ticks since boot.
	started uint64
	// ended is set if it only waits to be reaped.
	ended bool
	// ignored has bit N-1 set if it ignores signal N.
	ignored uint64
	status  syscall.WaitStatus
}

// readStat is written by hand because each exit reads it for every process that is not ours.
func readStat(pid int) (procStat, bool) {
	var fd int
	if err := disk.RetryOutOfFiles(func() (err error) {
		fd, err = syscall.Open("/proc/"+strconv.Itoa(pid)+"/stat", syscall.O_RDONLY|syscall.O_CLOEXEC, 0)
		return err
	}); err != nil {
		return procStat{}, false
	}
	var buffer [2048]byte
	n, _ := syscall.Read(fd, buffer[:]) // a failure leaves too few fields
	_ = syscall.Close(fd)
	// The fields as proc(5) numbers them. The second is the name, which may hold anything.
	const first, state, parent, session, threads, started, ignored, status = 3, 3, 4, 6, 20, 22, 33, 52
	text := buffer[:max(n, 0)]
	fields := bytes.Fields(text[bytes.LastIndexByte(text, ')')+1:])
	if len(fields) <= status-first {
		return procStat{}, false
	}
	number := func(field int) uint64 {
		value, _ := strconv.ParseUint(string(fields[field-first]), 10, 64)
		return value
	}
	return procStat{
		parent: int(number(parent)), session: int(number(session)), started: number(started), status: syscall.WaitStatus(number(status)),
		ignored: number(ignored), ended: bytes.ContainsAny(fields[state-first], "ZX") && number(threads) <= 1,
	}, true
}

// startTime is 0 if there is no such process.
func startTime(pid int) uint64 {
	stat, _ := readStat(pid)
	return stat.started
}

// isInteractiveShell goes by the signals that a shell with job control ignores.
func isInteractiveShell(pid int) bool {
	const jobControl = 1<<(syscall.SIGTSTP-1) | 1<<(syscall.SIGTTOU-1)
	stat, _ := readStat(pid)
	own, _ := readStat(os.Getpid()) // every program inherits what this process ignores
	return stat.ignored&^own.ignored&jobControl == jobControl
}

func isAlive(pid int, started uint64) bool {
	stat, ok := readStat(pid)
	return ok && !stat.ended && stat.started == started
}

package datadir

import (
	"crypto/rand"
	"errors"
	"io/fs"

	"github.com/roost/roost/proto/sys/disk"
)

// WorkerIdentity returns the id of a worker's directory, making one the first time, and
// that of the log which it belongs to, if any yet. It needs the lock.
func (d Dir) WorkerIdentity() (diskID, logID string, err error) {
	if diskID, err = readLine(d.path("disk.id")); errors.Is(err, fs.ErrNotExist) {
		diskID = rand.Text()
		err = disk.WriteFile(d.path("disk.id"), []byte(diskID+"\n"))
	}
	logID, unread := readLine(d.path("log.id"))
	if errors.Is(unread, fs.ErrNotExist) {
		unread = nil
	}
	return diskID, logID, errors.Join(err, unread)
}

// BindToLog ties a worker's directory to one log. A server with another log would know none of its actors,
// and have them all erased. It needs the lock.
func (d Dir) BindToLog(logID string) error {
	if known, _ := readLine(d.path("log.id")); known == logID {
		return nil
	}
	return disk.WriteFile(d.path("log.id"), []byte(logID+"\n"))
}

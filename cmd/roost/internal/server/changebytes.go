package server

import (
	"errors"
	"fmt"
	"syscall"

	"github.com/roost/roost/cmd/roost/internal/datadir"
	"github.com/roost/roost/proto/syntax/quantity"
)

const (
	defaultChangeBytes = 1 << 30
	// minChangeBytes leaves the stream room for the largest message.
	minChangeBytes = 16 << 20
	// changeDiskShare is the part of a small disk that changes get by default.
	changeDiskShare = 16
)

// changeBytes is the flag --change-bytes, which the change window and the change stream share.
type changeBytes struct {
	text  string
	bytes int64
}

func (c *changeBytes) parse() (err error) {
	c.bytes, err = quantity.Bytes(c.text)
	if err == nil && c.text != "" && c.bytes < minChangeBytes {
		return errors.New("must be at least 16Mi")
	}
	return err
}

// half is how many bytes the window and the stream may each hold.
func (c *changeBytes) half(dir datadir.Dir) (int64, error) {
	if c.bytes > 0 {
		return c.bytes / 2, nil
	}
	var disk syscall.Statfs_t
	if err := syscall.Statfs(string(dir), &disk); err != nil {
		return 0, fmt.Errorf("measure the disk under %s: %w", dir, err)
	}
	return changeBytesFor(disk.Blocks*uint64(disk.Bsize)) / 2, nil
}

func changeBytesFor(diskBytes uint64) int64 {
	return int64(max(minChangeBytes, min(defaultChangeBytes, diskBytes/changeDiskShare)))
}

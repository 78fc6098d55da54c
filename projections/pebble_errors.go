package projections

import (
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
	"go.uber.org/zap"
)

// errorPause is the least time from a background error to the next table.
const errorPause = time.Second

// backgroundErrors follows the failures of Pebble's flushes and compactions, as on a full disk.
// Pebble itself tries again at once and for ever, and tells nobody who waits for a flush.
type backgroundErrors struct {
	logger *zap.Logger
	last   atomic.Pointer[backgroundError]
	unseen chan struct{}
}

type backgroundError struct {
	time  time.Time
	cause error
}

func newBackgroundErrors(logger *zap.Logger) *backgroundErrors {
	return &backgroundErrors{logger: logger, unseen: make(chan struct{}, 1)}
}

// note runs under Pebble's lock, so it cannot pause itself; pacedTables does that.
func (s *backgroundErrors) note(err error) {
	s.last.Store(&backgroundError{time.Now(), err})
	s.logger.Error("the views cannot be written; trying again", zap.Error(err))
	select {
	case s.unseen <- struct{}{}:
	default:
	}
}

// flushAndClose gives up at the first failure. That leaves the files as a crash does, and db open until the process ends.
func (s *backgroundErrors) flushAndClose(db *pebble.DB) error {
	select {
	case <-s.unseen: // an earlier error may be long over
	default:
	}
	closed := make(chan error, 1)
	go func() { closed <- errors.Join(db.Flush(), db.Close()) }()
	select {
	case err := <-closed:
		return err
	case <-s.unseen:
		return fmt.Errorf("the views could not be saved, but the log has all that they lack: %w", s.last.Load().cause)
	}
}

// pacedTables holds a new table back after a background error.
type pacedTables struct {
	vfs.FS
	backgroundErrors *backgroundErrors
}

func (fs pacedTables) Create(name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	if last := fs.backgroundErrors.last.Load(); last != nil && strings.HasSuffix(name, ".sst") {
		time.Sleep(errorPause - time.Since(last.time))
	}
	return fs.FS.Create(name, category)
}

func (fs pacedTables) Unwrap() vfs.FS { return fs.FS }

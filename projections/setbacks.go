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

// setbackPause is the least time from a failure to the next table.
const setbackPause = time.Second

// setbacks follows the failures of Pebble's flushes and compactions, as on a full disk.
// Pebble itself tries again at once and for ever, and tells nobody who waits for a flush.
type setbacks struct {
	logger *zap.Logger
	last   atomic.Pointer[setback]
	unseen chan struct{}
}

type setback struct {
	time  time.Time
	cause error
}

func newSetbacks(logger *zap.Logger) *setbacks {
	return &setbacks{logger: logger, unseen: make(chan struct{}, 1)}
}

// note runs under Pebble's lock, so the pause cannot be here.
func (s *setbacks) note(err error) {
	s.last.Store(&setback{time.Now(), err})
	s.logger.Error("the views cannot be written; trying again", zap.Error(err))
	select {
	case s.unseen <- struct{}{}:
	default:
	}
}

// flushAndClose gives up at the first failure. That leaves the files as a crash does, and db open until the process ends.
func (s *setbacks) flushAndClose(db *pebble.DB) error {
	select {
	case <-s.unseen: // it may be long over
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

// pacedTables holds a new table back after a setback.
type pacedTables struct {
	vfs.FS
	setbacks *setbacks
}

func (fs pacedTables) Create(name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	if last := fs.setbacks.last.Load(); last != nil && strings.HasSuffix(name, ".sst") {
		time.Sleep(setbackPause - time.Since(last.time))
	}
	return fs.FS.Create(name, category)
}

func (fs pacedTables) Unwrap() vfs.FS { return fs.FS }

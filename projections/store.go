// Package projections keeps the views in Pebble: objects, their indexes and
// history, receipts, and a window of recent changes. All of it follows from the
// log, so it can be thrown away and rebuilt.
//
// The store knows no kind: the folds in its Config say what events mean. The writer changes it through a Txn (txn.go),
// a follower through Follow, and a start through CatchUp. The tables are listed in keys.go.
//
// Nothing in this folder is public API.
package projections

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
	"go.uber.org/zap"

	"github.com/roost/roost/events"
	"github.com/roost/roost/projections/views"
	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/sys/clock"
)

// Log is what the views need of the log. *events.Log documents the methods, and package memlog has them for tests.
type Log interface {
	End(context.Context) (uint64, error)
	Holds(context.Context, events.Head) (bool, error)
	Read(ctx context.Context, sequence uint64) (events.Sealed, error)
	Replay(ctx context.Context, after events.Head, end uint64, visit func(events.Sealed) error) (events.Head, error)
	AdvanceHighWater(events.Head) error
	DropCaches()
}

// Config says where views are and what they hold.
type Config struct {
	Dir string
	// FS is the file system that Dir is on. Nil means the machine's own.
	FS    vfs.FS
	Log   Log
	Folds []views.Fold
	// Window is how many of the newest changes a watch can start from.
	Window uint64
	// WindowBytes bounds the stored window, whatever Window says or the relay needs. 0 means 512 MiB.
	WindowBytes uint64
	// Clock keeps log time. Without one, log time starts at the wall clock.
	Clock  *clock.Clock
	Logger *zap.Logger
}

// Store is the views of one log. Any number may read; one writes, through a Txn.
type Store struct {
	config Config
	folds  map[kinds.Kind]views.Fold
	// observers are the folds that see the events of every kind.
	observers []views.Fold

	closing          sync.RWMutex // Pebble panics if it is used after Close
	db               *pebble.DB
	backgroundErrors *backgroundErrors

	verifying sync.Mutex

	feed feed
	// barrier is nil outside a cluster.
	barrier        Barrier
	barrierTimeout time.Duration
	// held is the position after which the window is kept for the relay.
	held atomic.Uint64
	// trimmed is the position up to which the window is deleted.
	trimmed atomic.Uint64

	// Only the one Txn at a time uses these.
	expiry        expiryHint
	cache         cache
	changesBuffer []byte
	windowSize    *windowSize    // read at the first commit
	receipts      *receiptFilter // made at the first lookup
}

func (c Config) fs() vfs.FS { return cmp.Or(c.FS, vfs.Default) }

var errClosed = apierr.New(v1.Error_UNAVAILABLE, "the server is shutting down")

// Open opens the views, which may trail the log until CatchUp. Views that a
// different build made are rebuilt first.
func Open(ctx context.Context, config Config) (*Store, error) {
	store, err := open(config)
	if errors.Is(err, errOtherLayout) {
		config.Logger.Info("rebuilding the views", zap.NamedError("cause", err))
		if _, err := Rebuild(ctx, config); err != nil {
			return nil, err
		}
		store, err = open(config)
	}
	if err != nil {
		return nil, fmt.Errorf("open the views (`roost admin rebuild` makes them anew): %w", err)
	}
	return store, nil
}

func open(config Config) (*Store, error) {
	if config.Clock == nil {
		config.Clock = clock.New(clock.System)
	}
	store := &Store{
		config: config, folds: map[kinds.Kind]views.Fold{}, cache: newCache(), backgroundErrors: newBackgroundErrors(config.Logger),
	}
	db, err := pebble.Open(config.Dir, store.pebbleOptions())
	if err != nil {
		return nil, err
	}
	stored := reader{source: db}
	head, err := stored.head()
	err = cmp.Or(stored.close(), err)
	if err != nil {
		return nil, errors.Join(err, db.Close())
	}
	store.db, store.feed.head = db, head
	config.Clock.Reach(head.Time)
	store.held.Store(math.MaxUint64)
	for _, fold := range config.Folds {
		store.folds[fold.Kind] = fold
		if fold.Observe != nil {
			store.observers = append(store.observers, fold)
		}
	}
	return store, nil
}

// Clock keeps log time, which is never before the last commit. Every logged
// time is compared with it, and not with the wall clock.
func (s *Store) Clock() *clock.Clock { return s.config.Clock }

// Now is log time.
func (s *Store) Now() time.Time { return s.config.Clock.Now() }

// Close writes the views to disk, so that the next start has nothing to replay.
func (s *Store) Close() error {
	s.closing.Lock()
	defer s.closing.Unlock()
	db := s.db
	if db == nil {
		return nil
	}
	s.db = nil
	s.feed.dropTail()
	return s.backgroundErrors.flushAndClose(db)
}

// CatchUp applies the commits that the log has and the views lack.
func (s *Store) CatchUp(ctx context.Context) error {
	end, err := s.checkCursor(ctx, s.Head())
	if err != nil {
		return err
	}
	cuts := s.shortcutsTo(ctx, end)
	return s.replay(ctx, end, func(commit decoded) error { return s.apply(commit, cuts) })
}

// checkCursor makes sure that views at head came from this log, and returns the log's end.
func (s *Store) checkCursor(ctx context.Context, head events.Head) (uint64, error) {
	end, err := s.config.Log.End(ctx)
	if err != nil {
		return 0, err
	}
	if end < head.Sequence {
		return 0, fmt.Errorf("%w: it ends at commit %d, but the views have seen commit %d", events.ErrDamaged, end, head.Sequence)
	}
	held, err := s.config.Log.Holds(ctx, head)
	if err == nil && !held {
		err = fmt.Errorf("the views come from another log (%s); run `roost admin rebuild`", head.LogID)
	}
	return end, err
}

// Read calls read with the views as they stand, and returns any error of the disk.
func (s *Store) Read(read func(views.State)) error {
	return s.view(func(r *reader) error {
		read(views.State{Rows: r})
		return nil
	})
}

// ReadAt is Read that also returns the position of the last event that read saw.
func (s *Store) ReadAt(read func(views.State)) (position uint64, err error) {
	err = s.view(func(r *reader) error {
		read(views.State{Rows: r})
		head, err := r.head()
		position = head.Position
		return err
	})
	return position, err
}

// view calls read with the views as of one commit.
func (s *Store) view(read func(*reader) error) (err error) {
	s.closing.RLock()
	defer s.closing.RUnlock()
	if s.db == nil {
		return errClosed
	}
	snapshot := s.db.NewSnapshot()
	r := &reader{source: snapshot}
	// What read concluded from a failed read does not count. It is deferred so that a panic leaks nothing.
	defer func() { err = cmp.Or(r.close(), snapshot.Close(), err) }()
	return read(r)
}

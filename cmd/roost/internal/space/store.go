package space

import (
	"context"
	"io"
	"syscall"

	"github.com/roost/roost/events/blob"
	"github.com/roost/roost/proto/apierr"
	v1 "github.com/roost/roost/proto/roost/v1"
)

// Guard returns a store that leaves the last half of the minimum to the log, if it shares the log's disk.
func (g *Gauge) Guard(store blob.Store) blob.Store {
	if dir, local := store.(blob.Dir); local {
		return guardedStore{dir, g}
	}
	return store
}

// Holds reports whether a store is on the watched disk.
func (g *Gauge) Holds(store blob.Store) bool {
	var own, logs syscall.Stat_t
	dir, local := store.(blob.Dir)
	return local && syscall.Stat(string(dir), &own) == nil && syscall.Stat(g.config.Dir, &logs) == nil && own.Dev == logs.Dev
}

type guardedStore struct {
	blob.Dir
	gauge *Gauge
}

func (s guardedStore) Put(ctx context.Context, key string, write func(io.Writer) error) error {
	if !s.gauge.Holds(s.Dir) {
		return s.Dir.Put(ctx, key, write)
	}
	return s.Dir.Put(ctx, key, func(to io.Writer) error {
		w := &guardedWriter{to: to, dir: s.gauge.config.Dir, keepFree: s.gauge.config.MinimumBytes / 2}
		err := write(w)
		if w.err == nil {
			return err
		}
		return w.err
	})
}

type guardedWriter struct {
	to       io.Writer
	dir      string
	keepFree uint64
	err      error
}

// Write does not use the gauge's reading, since a fast disk takes megabytes in the time for which that is cached.
func (w *guardedWriter) Write(data []byte) (int, error) {
	if free, _, err := measure(w.dir); err == nil && free < w.keepFree+uint64(len(data)) {
		w.err = apierr.New(v1.Error_UNAVAILABLE, "the server's disk has only %s free, which is kept for the log", size(free))
		return 0, w.err
	}
	return w.to.Write(data)
}

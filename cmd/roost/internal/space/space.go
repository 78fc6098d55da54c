// Package space watches the free space of the disk under a data directory, so that the log never meets a full one.
package space

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"syscall"
	"time"

	"go.uber.org/zap"

	"github.com/roost/roost/proto/apierr"
	v1 "github.com/roost/roost/proto/roost/v1"
)

const (
	// Without a setting, the minimum is a quarter of the disk, or this if that is less.
	maxDefaultMinimum = 1 << 30
	// The reserve is a quarter of the minimum, or this if that is less.
	maxReserve = 64 << 20
	// The reserve is released in this many steps, since whatever has filled the disk may take each freed part at once.
	reserveSteps = 16
	// maxAge is how long one reading serves.
	maxAge         = 10 * time.Millisecond
	refillInterval = 250 * time.Millisecond
)

// Reading is one measurement of the disk.
type Reading struct {
	FreeBytes, MinimumBytes uint64
	// Low is set while new work is refused. It ends a tenth above the minimum, so that it does not flicker.
	Low bool
}

// Config says what to watch.
type Config struct {
	Dir string
	// ReservePath is a file in it that shrinks when something else has filled the disk, so that deletes can still be logged.
	ReservePath string
	// MinimumBytes of 0 means the default.
	MinimumBytes uint64
	Logger       *zap.Logger
}

// Gauge measures the free space, and keeps the reserve file. It is safe for concurrent use.
type Gauge struct {
	config       Config
	reserveBytes uint64
	// resizing is held while the reserve grows or shrinks.
	resizing sync.Mutex

	mu      sync.Mutex
	reading Reading
	readAt  time.Time
}

func measure(dir string) (free, total uint64, _ error) {
	var stat syscall.Statfs_t
	if err := syscall.Statfs(dir, &stat); err != nil {
		return 0, 0, fmt.Errorf("measure the disk under %s: %w", dir, err)
	}
	return stat.Bavail * uint64(stat.Bsize), stat.Blocks * uint64(stat.Bsize), nil
}

// DefaultMinimum is the free space to keep on the disk under a directory.
func DefaultMinimum(dir string) (uint64, error) {
	_, total, err := measure(dir)
	return min(total/4, maxDefaultMinimum), err
}

// New gives up half of the reserve if the disk is full, so that a server can start on it.
func New(config Config) (*Gauge, error) {
	minimum, err := DefaultMinimum(config.Dir)
	config.MinimumBytes = cmp.Or(config.MinimumBytes, minimum)
	g := &Gauge{
		config: config, reserveBytes: min(config.MinimumBytes/4, maxReserve), reading: Reading{MinimumBytes: config.MinimumBytes},
	}
	g.release(g.reserveBytes / 2)
	return g, err
}

// Read returns a recent reading. It is cheap enough for every command.
func (g *Gauge) Read() Reading {
	g.mu.Lock()
	defer g.mu.Unlock()
	if time.Since(g.readAt) < maxAge {
		return g.reading
	}
	free, _, err := measure(g.config.Dir)
	g.readAt = time.Now()
	if err != nil {
		return g.reading // a disk that cannot be measured fails the next write, which says more
	}
	minimum, wasLow := g.reading.MinimumBytes, g.reading.Low
	g.reading.FreeBytes = free
	g.reading.Low = free < minimum || wasLow && free < minimum+minimum/10
	if g.reading.Low && !wasLow {
		g.config.Logger.Warn("the disk is low, so new work is refused", zap.Uint64("freeBytes", free), zap.Uint64("minimumBytes", minimum))
	} else if wasLow && !g.reading.Low {
		g.config.Logger.Info("the disk has room again", zap.Uint64("freeBytes", free))
	}
	return g.reading
}

// Room returns RESOURCE_EXHAUSTED if the disk has none for new work or, without newWork, for any commit.
func (g *Gauge) Room(newWork bool) error {
	r, step := g.Read(), g.reserveBytes/reserveSteps
	if r.FreeBytes < step && !newWork {
		r = g.release(2 * step)
	}
	switch {
	case r.FreeBytes < step && !newWork:
		return apierr.New(v1.Error_RESOURCE_EXHAUSTED,
			"the server's disk is full, with %s free and its reserve used up, so this was not applied; the admin has to make room on it",
			size(r.FreeBytes))
	case r.Low && newWork:
		return apierr.New(v1.Error_RESOURCE_EXHAUSTED,
			"the server's disk is low, with %s free, and it takes no new work until it has %s; "+
				"deleting, stopping and suspending still work",
			size(r.FreeBytes), size(r.MinimumBytes+r.MinimumBytes/10))
	}
	return nil
}

func size(bytes uint64) string { return fmt.Sprintf("%.1f MiB", float64(bytes)/(1<<20)) }

// Run keeps the reserve, and the reading fresh, until ctx ends.
func (g *Gauge) Run(ctx context.Context) error {
	for tick := time.Tick(refillInterval); ; {
		if err := g.fillReserve(g.Read()); err != nil {
			g.config.Logger.Debug("the disk's reserve cannot be made", zap.Error(err))
		}
		select {
		case <-ctx.Done():
			return nil
		case <-tick:
		}
	}
}

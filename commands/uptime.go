package commands

import (
	"sync"
	"time"
)

// uptime knows since when callers have been heard without a break. A process that was
// stopped, or a machine that slept, has had an outage too.
type uptime struct {
	// stall of 0 means that only a start counts.
	stall time.Duration

	mu          sync.Mutex
	open        bool
	since, last time.Time
}

// Opened tells the writer that callers can reach it from now on. Until then it counts as away.
func (w *Writer) Opened() {
	w.uptime.mu.Lock()
	defer w.uptime.mu.Unlock()
	w.uptime.since, w.uptime.open = wallClock(), true
}

// shut begins an outage, which lasts until Opened.
func (u *uptime) shut() {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.open = false
}

// pulse is how often an idle writer has to beat.
func (u *uptime) pulse() time.Duration {
	if u.stall == 0 {
		return time.Hour
	}
	return u.stall / 4
}

// beat notes that the writer runs, and returns the end of the last outage.
func (u *uptime) beat() time.Time {
	u.mu.Lock()
	defer u.mu.Unlock()
	now := wallClock()
	if !u.open || u.stall > 0 && now.Sub(u.last) > u.stall {
		u.since = now
	}
	u.last = now
	return u.since
}

// wallClock drops the monotonic reading, which stands still while a machine sleeps.
func wallClock() time.Time { return time.Now().Truncate(time.Microsecond) }

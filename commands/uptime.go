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
	w.uptime.since, w.uptime.open = w.config.Store.Now(), true
}

// shut begins an outage, which lasts until Opened.
func (u *uptime) shut() {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.open = false
}

// interrupt notes an outage that has just ended.
func (u *uptime) interrupt(now time.Time) {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.since = now
}

// pulse is how often an idle writer has to beat.
func (u *uptime) pulse() time.Duration {
	if u.stall == 0 {
		return time.Minute
	}
	return u.stall / 4
}

// beat notes that the writer runs, and returns the end of the last outage.
func (u *uptime) beat(now time.Time) time.Time {
	u.mu.Lock()
	defer u.mu.Unlock()
	if !u.open || u.stall > 0 && now.Sub(u.last) > u.stall {
		u.since = now
	}
	u.last = now
	return u.since
}

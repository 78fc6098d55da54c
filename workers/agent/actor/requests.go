package actor

import (
	"sync"
	"time"

	v1 "github.com/roost/roost/proto/roost/v1"
)

// firstRequestTimeout is how long an actor that has just woken waits for the request that woke it, before it can count as idle.
const firstRequestTimeout = 500 * time.Millisecond

// requestTracker counts a program's open requests, and measures how long it has been idle. Once it is closed it admits none.
type requestTracker struct {
	mu   sync.Mutex
	open int
	// lastUsed is when idle time began. It is zero until the server has logged the actor as RUNNING.
	lastUsed time.Time
	// used is set once a request or a hold has ended.
	used bool
	// held is set while the actor has a hold, and saving during a live snapshot. Either keeps it from being idle.
	held, saving bool
	// drained is nil while the tracker admits requests. After that it is closed as soon as none is open.
	drained chan struct{}
	// closedForGood keeps reopen from having an effect.
	closedForGood bool
}

// enter reports whether a request is admitted. If so, the caller must call leave or leaveUnused.
func (t *requestTracker) enter() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.drained == nil {
		t.open++
	}
	return t.drained == nil
}

// leave ends a request, and restarts the idle time.
func (t *requestTracker) leave() {
	t.mu.Lock()
	t.lastUsed, t.used = time.Now(), true
	t.mu.Unlock()
	t.leaveUnused()
}

// leaveUnused ends a request that the program has made itself, which does not restart the idle time.
func (t *requestTracker) leaveUnused() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.open--
	if t.open == 0 && t.drained != nil {
		close(t.drained)
	}
}

func (t *requestTracker) count() int {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.open
}

func (t *requestTracker) startIdleClock() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.lastUsed = time.Now()
}

func (t *requestTracker) lastUse() time.Time {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.lastUsed
}

// applyStatus follows the actor's holds and live snapshots. Idle time counts from the end of the last hold.
// It is the server that ends a hold, so the worker's clock has no say in that.
func (t *requestTracker) applyStatus(status *v1.ActorStatus) {
	t.mu.Lock()
	defer t.mu.Unlock()
	held := len(status.GetHolds()) > 0
	if t.held && !held && !t.lastUsed.IsZero() {
		t.lastUsed, t.used = time.Now(), true
	}
	t.held, t.saving = held, status.IsSaving()
}

func (t *requestTracker) wasUsed() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.used
}

func (t *requestTracker) isSaving() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.saving
}

// close admits no more requests, ever. The channel is closed once none is open.
func (t *requestTracker) close() <-chan struct{} {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.closedForGood = true
	t.closeLocked()
	return t.drained
}

// idleSince returns when idle time began, and whether the tracker is open and has been idle for long enough.
func (t *requestTracker) idleSince(enough time.Duration) (time.Time, bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.lastUsed, t.drained == nil && t.remainingLocked(enough) == 0
}

// closeIfIdle closes the tracker and returns 0 if it has been idle for long enough. Otherwise it returns when to ask again.
func (t *requestTracker) closeIfIdle(enough time.Duration) time.Duration {
	t.mu.Lock()
	defer t.mu.Unlock()
	remaining := t.remainingLocked(enough)
	if remaining == 0 {
		t.closeLocked()
	}
	return remaining
}

// reopen undoes closeIfIdle.
func (t *requestTracker) reopen() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !t.closedForGood {
		t.drained = nil
	}
}

func (t *requestTracker) remainingLocked(enough time.Duration) time.Duration {
	switch idle := time.Since(t.lastUsed); {
	case t.open > 0 || t.held || t.saving || t.lastUsed.IsZero():
		return enough
	case !t.used && idle < firstRequestTimeout:
		return enough
	default:
		return max(0, enough-idle)
	}
}

func (t *requestTracker) closeLocked() {
	if t.drained != nil {
		return
	}
	t.drained = make(chan struct{})
	if t.open == 0 {
		close(t.drained)
	}
}

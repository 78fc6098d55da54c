package agent

import (
	"sync"
	"time"
)

// gate counts a program's open requests. Once it is closed it admits none.
type gate struct {
	mu   sync.Mutex
	open int
	// lastUsed is zero until the log has the actor RUNNING.
	lastUsed time.Time
	used     bool
	drained  chan struct{} // made by close
	// While held or saving is set the program is not idle. Once ended is, the gate never opens again.
	held, saving, ended bool
}

func (g *gate) enter() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.drained == nil {
		g.open++
	}
	return g.drained == nil
}

func (g *gate) leave() {
	g.mu.Lock()
	g.lastUsed, g.used = time.Now(), true
	g.mu.Unlock()
	g.leaveUnused()
}

// leaveUnused is leave for a request of the program's own, after which its idle time runs on.
func (g *gate) leaveUnused() {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.open--; g.open == 0 && g.drained != nil {
		close(g.drained)
	}
}

// begin starts the count of idle time.
func (g *gate) begin() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.lastUsed = time.Now()
}

func (g *gate) lastUse() time.Time {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.lastUsed
}

func (g *gate) isSaving() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.saving
}

// close returns a channel that closes when no request is open.
func (g *gate) close() <-chan struct{} {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.ended = true
	g.shut()
	return g.drained
}

// idleSince returns when an open gate had its last request, and whether closeIfIdle would close it.
func (g *gate) idleSince(least time.Duration) (time.Time, bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.lastUsed, g.drained == nil && g.remaining(least) == 0
}

// closeIfIdle returns 0 if the gate is closed now, and otherwise when to ask again.
func (g *gate) closeIfIdle(least time.Duration) time.Duration {
	g.mu.Lock()
	defer g.mu.Unlock()
	remaining := g.remaining(least)
	if remaining == 0 {
		g.shut()
	}
	return remaining
}

// remaining needs g.mu.
func (g *gate) remaining(least time.Duration) time.Duration {
	switch idle := time.Since(g.lastUsed); {
	case g.open > 0 || g.held || g.saving || g.lastUsed.IsZero():
		return least
	case !g.used && idle < firstRequestPatience:
		return least
	default:
		return max(0, least-idle)
	}
}

func (g *gate) shut() {
	if g.drained != nil {
		return
	}
	if g.drained = make(chan struct{}); g.open == 0 {
		close(g.drained)
	}
}

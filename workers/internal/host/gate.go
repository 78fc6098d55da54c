package host

import (
	"sync"
	"time"
)

// gate counts a program's open requests. Once it is closed it admits none.
type gate struct {
	mu       sync.Mutex
	open     int
	lastUsed time.Time
	drained  chan struct{} // made by close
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
	defer g.mu.Unlock()
	g.lastUsed = time.Now()
	if g.open--; g.open == 0 && g.drained != nil {
		close(g.drained)
	}
}

func (g *gate) touch() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.lastUsed = time.Now()
}

// close returns a channel that closes when no request is open.
func (g *gate) close() <-chan struct{} {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.shut()
	return g.drained
}

// closeIfIdle returns 0 if it closed the gate, and otherwise when to ask again.
func (g *gate) closeIfIdle(idleAfter time.Duration) time.Duration {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.open > 0 {
		return idleAfter
	}
	remaining := max(0, idleAfter-time.Since(g.lastUsed))
	if remaining == 0 {
		g.shut()
	}
	return remaining
}

func (g *gate) shut() {
	if g.drained != nil {
		return
	}
	if g.drained = make(chan struct{}); g.open == 0 {
		close(g.drained)
	}
}

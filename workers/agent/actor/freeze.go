package actor

import (
	"sync"

	"go.uber.org/zap"
)

// freezeReason is a set of reasons why a program must not run. It runs while the set is empty.
type freezeReason uint8

const (
	reasonPaused freezeReason = 1 << iota
	reasonLeaseLapsed
	reasonLiveSnapshot
)

func (p *program) freezeFor(reason freezeReason) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.setReasonsLocked(p.reasons | reason)
}

// thawFor takes a reason away. The program stays frozen if it has another.
func (p *program) thawFor(reason freezeReason) {
	p.mu.Lock()
	defer p.mu.Unlock()
	_ = p.setReasonsLocked(p.reasons &^ reason) // only freezing can fail
}

func (p *program) setReasonsLocked(reasons freezeReason) error {
	before := p.reasons
	p.reasons = reasons
	switch {
	case p.stopping:
	case before == 0 && reasons != 0:
		return p.run.Freeze()
	case before != 0 && reasons == 0:
		p.run.Thaw()
	}
	return nil
}

func (p *program) frozen() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.reasons != 0 && !p.stopping
}

// beginStop keeps other goroutines from freezing or thawing the program, which must not overlap with its stop.
// One that is to be killed stays frozen, since it may have lost the right to touch its volumes.
func (p *program) beginStop(gracefully bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.stopping = true
	if gracefully {
		p.run.Thaw()
	}
}

// Lapse freezes every actor and refuses all requests until the next Sync, since the server may soon run the actors elsewhere.
func (m *Manager) Lapse() {
	m.mu.Lock()
	m.lapsed = true
	m.mu.Unlock()
	m.applyLeaseToAll()
}

// applyLeaseToAll freezes every program if the lease has lapsed. Otherwise it thaws those
// whose attempts still stand, and leaves the rest to their runners' new assignments.
func (m *Manager) applyLeaseToAll() {
	var programs []*program
	m.mu.RLock()
	for _, r := range m.runners {
		if r.program != nil && (m.lapsed || r.placedHere && !r.pending) {
			programs = append(programs, r.program)
		}
	}
	m.mu.RUnlock()
	// All at once, so that they share one scan of the machine's processes.
	var applying sync.WaitGroup
	for _, p := range programs {
		applying.Go(func() { m.applyLease(p) })
	}
	applying.Wait()
}

// applyLease freezes a program if the lease has lapsed, and otherwise takes that reason away.
func (m *Manager) applyLease(p *program) {
	p.mu.Lock()
	defer p.mu.Unlock()
	reasons := p.reasons &^ reasonLeaseLapsed
	m.mu.RLock()
	if m.lapsed {
		reasons |= reasonLeaseLapsed
	}
	m.mu.RUnlock()
	if err := p.setReasonsLocked(reasons); err != nil {
		m.node.Logger.Error("a program runs on without a lease", zap.Error(err))
	}
}

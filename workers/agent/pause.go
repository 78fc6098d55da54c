package agent

import (
	"context"
	"time"

	"go.uber.org/zap"

	v1 "github.com/roost/roost/proto/roost/v1"
)

// pause freezes or ends the program, and then stays with it.
func (t *tender) pause(ctx context.Context, actor *v1.Actor) (*v1.ReportActorRequest, error) {
	p := t.program
	t.agent.heedLease(p) // open requests may finish if the lease is back
	t.endVisit(ctx, t.agent.config.Timeouts.Drain)
	if !p.pausesMemory {
		// Not hurried by the resume that may follow, which would cost the program its chance to save.
		if _, err := t.stop(t.agent.patient, 0); err != nil {
			return nil, programFault("could not be stopped: %v", err)
		}
	} else if err := p.freezeFor(paused, true); err != nil {
		return nil, programFault("could not be frozen: %v", err)
	}
	if err := t.reportPaused(ctx, actor); err != nil {
		return nil, err
	}
	return t.stayPaused(ctx, actor, p)
}

func (t *tender) reportPaused(ctx context.Context, actor *v1.Actor) error {
	return t.agent.report(ctx, actor, &v1.ReportActorRequest{Outcome: &v1.ReportActorRequest_Paused{Paused: &v1.ActorPaused{}}})
}

// stayPaused looks after a program that has been frozen or stopped, until it is time to suspend it.
func (t *tender) stayPaused(ctx context.Context, actor *v1.Actor, p *program) (*v1.ReportActorRequest, error) {
	var exited <-chan struct{}
	if p.pausesMemory {
		exited = p.run.Exited()
		t.notePaused(actor)
	}
	var due <-chan time.Time
	if after := p.idle.GetSuspendAfter(); after != nil {
		due = time.After(time.Until(p.lastUse.Add(after.AsDuration())))
	}
	for {
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-exited:
			return nil, programFault("%s while it was paused", p.run.Exit())
		case <-due:
			return idle(v1.Sleep_IDLE, false), nil
		case <-t.saveDue:
			t.saveAside(ctx, actor)
		case <-t.shelve:
			switch err := t.checkpoint(ctx); {
			case err == nil:
				exited = nil
			case p.held:
				t.logger.Warn("the actor stays in RAM, past --max-paused", zap.Error(err))
			default:
				return nil, err
			}
		}
	}
}

// notePaused has the actor that was frozen first give up its RAM, if there are too many now.
func (t *tender) notePaused(actor *v1.Actor) {
	a := t.agent
	a.mu.Lock()
	defer a.mu.Unlock()
	select {
	case <-t.shelve: // it was meant for an earlier pause
	default:
	}
	if t.order != actor {
		return
	}
	t.pausedAt = time.Now()
	oldest, count := t, 0
	for _, other := range a.tenders {
		if !other.pausedAt.IsZero() {
			if count++; other.pausedAt.Before(oldest.pausedAt) {
				oldest = other
			}
		}
	}
	if count <= int(a.config.MaxPaused) {
		return
	}
	order := oldest.order
	if oldest.pausedAt = (time.Time{}); oldest.program != nil && oldest.program.suspendsMemory {
		nudge(oldest.shelve)
	} else {
		a.active.Go(func() { _ = a.report(a.reporting, order, idle(v1.Sleep_PAUSED_LIMIT, false)) })
	}
}

// freezeReason is why a program must not run. It runs once there is none.
type freezeReason uint8

const (
	paused freezeReason = 1 << iota
	leaseLapsed
	copying
)

func (p *program) freezeFor(reason freezeReason, holds bool) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.setReason(reason, holds)
}

// setReason needs p.mu.
func (p *program) setReason(reason freezeReason, holds bool) error {
	before := p.reasons
	if p.reasons &^= reason; holds {
		p.reasons |= reason
	}
	switch {
	case p.stopping:
	case before == 0 && p.reasons != 0:
		return p.run.Freeze()
	case before != 0 && p.reasons == 0:
		p.run.Thaw()
	}
	return nil
}

// beginStop leaves the program to its tender, which may then stop it. One that is to be
// killed stays frozen, since it may have lost the right to touch its volumes.
func (p *program) beginStop(gently bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.stopping = true; gently {
		p.run.Thaw()
	}
}

// Lapse freezes every actor and refuses all requests, since the server may soon run them elsewhere.
func (a *Agent) Lapse() {
	a.mu.Lock()
	a.lapsed = true
	a.mu.Unlock()
	a.heedLeaseAll()
}

func (a *Agent) heedLeaseAll() {
	var programs []*program
	a.mu.RLock()
	for _, t := range a.tenders {
		if t.program != nil && (a.lapsed || t.mine && !t.pending) {
			programs = append(programs, t.program)
		}
	}
	a.mu.RUnlock()
	done := make(chan struct{})
	for _, p := range programs {
		go func() { // together, so that they share a look at the processes
			a.heedLease(p)
			done <- struct{}{}
		}()
	}
	for range programs {
		<-done
	}
}

// heedLease freezes or thaws a program as the lease stands now.
func (a *Agent) heedLease(p *program) {
	p.mu.Lock()
	defer p.mu.Unlock()
	a.mu.RLock()
	lapsed := a.lapsed
	a.mu.RUnlock()
	if err := p.setReason(leaseLapsed, lapsed); err != nil {
		a.config.Logger.Error("a program runs on without a lease", zap.Error(err))
	}
}

package actor

import (
	"context"
	"time"

	"go.uber.org/zap"

	v1 "github.com/roost/roost/proto/roost/v1"
)

// pause freezes the program, or stops it if its template keeps no memory in a pause. It reports that, and then supervises the paused actor.
func (r *runner) pause(ctx context.Context, actor *v1.Actor) (*v1.ReportActorRequest, error) {
	p := r.program
	r.manager.applyLease(p) // open requests can finish if the lease is back
	r.deactivate(ctx, r.manager.config.Timeouts.Drain)
	if !p.pausesMemory {
		// Not under ctx: a resume that follows at once would cost the program its chance to save.
		if _, err := r.stop(r.node.Graceful, 0); err != nil {
			return nil, programError("could not be stopped: %v", err)
		}
	} else if err := p.freezeFor(reasonPaused); err != nil {
		return nil, programError("could not be frozen: %v", err)
	}
	if err := r.manager.report(ctx, actor, pausedReport()); err != nil {
		return nil, err
	}
	return r.supervisePaused(ctx, actor, p)
}

// supervisePaused looks after a program that has been frozen or stopped. When it is time to suspend the actor, it returns that report.
func (r *runner) supervisePaused(ctx context.Context, actor *v1.Actor, p *program) (*v1.ReportActorRequest, error) {
	var exited <-chan struct{}
	if p.pausesMemory {
		exited = p.run.Exited()
		r.enforceMaxPaused(actor)
	}
	var suspendDue <-chan time.Time
	if after := p.idle.GetSuspendAfter(); after != nil {
		suspendDue = time.After(time.Until(p.lastUse.Add(after.AsDuration())))
	}
	for {
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-exited:
			return nil, programError("%s while it was paused", p.run.Exit())
		case <-suspendDue:
			return idleReport(v1.Sleep_IDLE, false), nil
		case <-r.snapshotDue:
			r.takeLiveSnapshot(ctx, actor)
		case <-r.pageOut:
			switch err := r.checkpoint(ctx); {
			case err == nil:
				exited = nil
			case p.preserved:
				r.logger.Warn("the actor stays in RAM, past --max-paused", zap.Error(err))
			default:
				return nil, err
			}
		}
	}
}

// enforceMaxPaused counts this actor as paused. If that makes too many, the one that was paused first
// gives up its RAM: it is paged out if its memory can be saved, and otherwise suspended.
func (r *runner) enforceMaxPaused(actor *v1.Actor) {
	m := r.manager
	m.mu.Lock()
	defer m.mu.Unlock()
	select {
	case <-r.pageOut: // it was meant for an earlier pause
	default:
	}
	if r.assignment != actor {
		return
	}
	r.pausedAt = time.Now()
	oldest, count := r, 0
	for _, other := range m.runners {
		if other.pausedAt.IsZero() {
			continue
		}
		count++
		if other.pausedAt.Before(oldest.pausedAt) {
			oldest = other
		}
	}
	if count <= int(m.config.MaxPaused) {
		return
	}
	oldest.pausedAt = time.Time{}
	if oldest.program != nil && oldest.program.suspendsMemory {
		oldest.pageOut.Notify()
		return
	}
	assignment := oldest.assignment
	m.running.Go(func() { _ = m.report(m.node.Reporting, assignment, idleReport(v1.Sleep_PAUSED_LIMIT, false)) })
}

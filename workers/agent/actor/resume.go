package actor

import (
	"context"
	"time"

	"go.uber.org/zap"

	"github.com/roost/roost/proto/apierr"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/workers/protocol/ingress"
)

// resume thaws or starts the program, reports that, and then supervises it. It returns only with an error:
// that of ctx if there is a newer assignment, and otherwise why the program has failed.
func (r *runner) resume(ctx context.Context, actor *v1.Actor) error {
	r.deactivate(ctx, 0)
	started, err := r.thawOrStart(ctx, actor)
	if err != nil {
		return err
	}
	started.ExecutionType = r.program.run.Launch().GetExecutionType()
	if probes := r.activation.probes.Results(); len(probes.GetResults()) > 0 {
		started.Probes = probes
	}
	// The data is marked as unsaved before the report, since requests can arrive before that has returned.
	// A thawed process needs no check: only a sandbox counts as saved while its program is still there.
	sandboxed := r.program.run.Sandboxed()
	wasSaved := (sandboxed || started.GetSource() != v1.ActorStarted_MEMORY) && !r.folder.dataInfo().Unsaved
	if wasSaved {
		r.markUnsaved(actor, started.GetDataAttempt())
	}
	// Those requests leave work in a sandbox's memory, so the next agent must adopt it even if this one never gets the reply.
	// A start with a loss to report keeps the marker until then: adopting that sandbox would leave the loss untold.
	hasLoss := started.GetDataLoss() != ""
	if sandboxed && !hasLoss {
		r.folder.clear(markerStarting)
	}
	if err := r.manager.report(ctx, actor, startedReport(started)); err != nil {
		if wasSaved && !r.startWasLogged(started) {
			r.markSaved(actor, started.GetDataAttempt())
		}
		return err
	}
	if sandboxed && hasLoss {
		r.folder.clear(markerStarting)
	}
	return r.supervise(ctx, r.activation)
}

// startWasLogged is for a start whose report got no reply, because a newer assignment or a shutdown came first.
// It reports whether there is a sign that the server has logged the start all the same.
func (r *runner) startWasLogged(started *v1.ActorStarted) bool {
	r.manager.mu.RLock()
	status := r.status
	r.manager.mu.RUnlock()
	logged := status.HasUnsavedWork() && status.GetUnsavedOn() == r.node.Name && status.GetDataAttempt() == started.GetDataAttempt()
	return logged || r.activation.requests.wasUsed()
}

// thawOrStart leaves the runner with a ready program and an activation.
func (r *runner) thawOrStart(ctx context.Context, actor *v1.Actor) (*v1.ActorStarted, error) {
	p, status := r.program, actor.GetStatus()
	if p.hasMemory() && p.onlyCopy && !p.ready && status.GetUnsavedOn() == r.node.Name {
		// An earlier attempt was interrupted in its restore. The memory goes back to the folder, and this attempt starts from there.
		if err := r.checkpoint(ctx); err != nil && !status.GetStartOptions().GetMayDropMemory() {
			return nil, err
		}
	}
	if p == nil || !p.ready || p.run.HasExited() || status.GetUnsavedOn() != r.node.Name {
		r.kill()
		return r.start(ctx, actor)
	}
	if err := r.refreshEnv(ctx, actor); err != nil && ctx.Err() == nil {
		r.logger.Warn("the program goes on with the env files that it had", zap.Error(err))
	}
	r.thaw(actor)
	return &v1.ActorStarted{Source: v1.ActorStarted_MEMORY, DataAttempt: status.GetDataAttempt()}, nil
}

// thaw lets a frozen program go on, and take the requests of the actor's attempt.
func (r *runner) thaw(actor *v1.Actor) {
	p := r.program
	p.preserved = false
	p.thawFor(reasonPaused)
	r.manager.applyLease(p)
	r.activate(actor, false)
}

// supervise looks after a RUNNING actor: it reports probes and idleness, and takes live snapshots.
// It returns when there is a newer assignment, or with the error of a program that has ended.
func (r *runner) supervise(ctx context.Context, a *activation) error {
	p := a.program
	idleAfter, pause := p.idle.GetSuspendAfter().AsDuration(), false
	if pauseAfter := p.idle.GetPauseAfter().AsDuration(); pauseAfter > 0 && (idleAfter == 0 || pauseAfter < idleAfter) {
		idleAfter, pause = pauseAfter, true
	}
	idleTimer := time.NewTimer(idleAfter)
	defer idleTimer.Stop()
	if idleAfter == 0 || a.actor.GetStatus().GetGolden() {
		idleTimer.Stop()
	}
	a.requests.startIdleClock()
	for {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-p.run.Exited():
			return programError("%s", p.run.Exit())
		case <-a.probes.Changed():
			if err := r.manager.report(ctx, a.actor, probedReport(a.probes.Results())); err != nil {
				return err
			}
		case <-r.snapshotDue:
			r.takeLiveSnapshot(ctx, a.actor)
		case <-idleTimer.C:
			if remaining := a.requests.closeIfIdle(idleAfter); remaining > 0 {
				idleTimer.Reset(remaining)
			} else if r.manager.reportIdle(ctx, a, v1.Sleep_IDLE, pause) != nil {
				idleTimer.Reset(idleAfter) // without an error, the next assignment is on its way
			}
		}
	}
}

// reportIdle asks for the sleep of an activation that closeIfIdle has closed. The server refuses if it has a hold that
// the worker has yet to hear of. Then the activation takes requests again, and the error is ingress.ErrNotNow.
func (m *Manager) reportIdle(ctx context.Context, a *activation, cause v1.Sleep_Cause, pause bool) error {
	err := m.report(ctx, a.actor, idleReport(cause, pause))
	if apierr.Code(err) == v1.Error_FAILED_PRECONDITION {
		a.requests.reopen()
		return ingress.ErrNotNow
	}
	return err
}

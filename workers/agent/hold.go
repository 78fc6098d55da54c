package agent

import (
	"context"
	"time"

	"github.com/roost/roost/proto/apierr"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/workers/protocol/ingress"
)

// heed takes in what changes within an attempt: holds, and snapshots to take. It needs agent.mu.
// The log ends a hold, so the worker's clock has no say.
func (t *tender) heed(status *v1.ActorStatus) {
	if t.standing = status; t.visit != nil {
		t.visit.gate.heed(status)
	}
	if status.IsSaving() {
		nudge(t.saveDue)
	}
}

// heed lets idle time count from the end of the last hold.
func (g *gate) heed(status *v1.ActorStatus) {
	g.mu.Lock()
	defer g.mu.Unlock()
	held := len(status.GetHolds()) > 0
	if g.held && !held && !g.lastUsed.IsZero() {
		g.lastUsed, g.used = time.Now(), true
	}
	g.held, g.saving = held, status.IsSaving()
}

// reopen undoes closeIfIdle.
func (g *gate) reopen() {
	g.mu.Lock()
	defer g.mu.Unlock()
	if !g.ended {
		g.drained = nil
	}
}

// offerSleep reports a visit whose gate has closed for idleness. The log may have a hold that
// the worker has yet to hear of. Then the visit goes on, and the error is ingress.ErrNotNow.
func (a *Agent) offerSleep(ctx context.Context, v *visit, cause v1.Sleep_Cause, pause bool) error {
	err := a.report(ctx, v.actor, idle(cause, pause))
	if apierr.Code(err) == v1.Error_FAILED_PRECONDITION {
		v.gate.reopen()
		return ingress.ErrNotNow
	}
	return err
}

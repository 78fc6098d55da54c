package host

import (
	"context"
	"errors"
	"fmt"
	"time"

	"go.uber.org/zap"

	"github.com/roost/roost/proto/apierr"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/workers/internal/process"
)

// suspend lets open requests finish, ends the program and saves its state. The
// directory stays until the log names the snapshot.
func (t *tender) suspend(ctx context.Context, actor *v1.Actor) (*v1.ReportActorRequest, error) {
	stopped := &v1.ReportActorRequest_Stopped{}
	outcome := &v1.ReportActorRequest{Outcome: &v1.ReportActorRequest_Stopped_{Stopped: stopped}}
	if actor.GetStatus().GetPendingSnapshot() == "" {
		t.kill()
		t.removeFolder()
		return outcome, nil
	}
	var err error
	if p := t.program; p != nil && (p.ready || p.restored) && (p.suspendsMemory && !dropsMemory(actor) || actor.GetStatus().GetGolden() && p.run.Sandboxed()) {
		if err := t.checkpoint(ctx); err != nil {
			return nil, err
		}
	} else if stopped.Killed, err = t.stop(ctx, t.agent.config.Timeouts.Drain); err != nil {
		return nil, programFault("could not be stopped: %v", err)
	}
	if !t.hasUnsaved(actor) {
		return nil, apierr.New(v1.Error_DATA_LOSS, "the data directory is gone from the worker; resume or revert the actor to go on from its latest snapshot")
	}
	ctx, cancel := context.WithTimeout(ctx, t.agent.config.Timeouts.Snapshot)
	defer cancel()
	began := time.Now()
	if stopped.Content, err = t.save(ctx, actor); err != nil {
		return nil, t.snapshotFault("saving the data directory, which stays on the worker,", err)
	}
	t.noteSaved(actor, actor.GetStatus().GetDataAttempt(), true)
	t.agent.metrics.saves.Observe(time.Since(began).Seconds())
	t.agent.metrics.sizes.Observe(float64(stopped.GetContent().GetSizeBytes()))
	return outcome, nil
}

// release removes the actor's program and data directory and, if it is deleted, all else of it.
func (t *tender) release(actor *v1.Actor) *v1.ReportActorRequest {
	t.kill()
	t.removeFolder()
	if actor.GetStatus().GetState() == v1.Actor_DELETING {
		t.agent.removeHoldings(t.uid)
	}
	return &v1.ReportActorRequest{Outcome: &v1.ReportActorRequest_Released_{Released: &v1.ReportActorRequest_Released{}}}
}

func (t *tender) snapshotFault(doing string, err error) error {
	// Not DEADLINE_EXCEEDED, which tells a caller that the work goes on.
	if errors.Is(err, context.DeadlineExceeded) {
		return apierr.New(v1.Error_INTERNAL, "%s took more than %s", doing, t.agent.config.Timeouts.Snapshot)
	}
	return fmt.Errorf("%s failed: %w", doing, err)
}

// stop ends the program, if there is one. It hurries once ctx ends.
func (t *tender) stop(ctx context.Context, drain time.Duration) (killed bool, err error) {
	p := t.program
	if p == nil {
		return false, nil
	}
	p.beginStop(ctx.Err() == nil)
	t.endVisit(ctx, drain)
	killed, err = p.run.Stop(ctx, process.Stop{Grace: p.run.Grace()})
	t.set(func() { t.program = nil })
	p.logs.Close()
	p.run.Close()
	t.keepLogs() // while the snapshot is saved
	return killed, err
}

func (t *tender) kill() {
	now, hurry := context.WithCancel(context.Background())
	hurry()
	t.end(now)
}

func (t *tender) end(ctx context.Context) {
	if _, err := t.stop(ctx, 0); err != nil {
		t.logger.Error("the program could not be ended", zap.Error(err))
	}
}

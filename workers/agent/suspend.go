package agent

import (
	"context"
	"errors"
	"fmt"
	"time"

	"go.uber.org/zap"

	"github.com/roost/roost/proto/apierr"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/workers/runtime/process"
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
	if p := t.program; p != nil && p.held && p.run.HasExited() {
		t.kill()
	}
	crashed := t.program == nil && !t.folder.checkpoint().Exists()
	if err := t.endForSuspend(ctx, actor); err != nil {
		return nil, err
	}
	if !t.hasUnsaved(actor) {
		return nil, apierr.New(v1.Error_DATA_LOSS, "%s", dataGone)
	}
	ctx, cancel := context.WithTimeout(ctx, t.agent.config.Timeouts.Snapshot)
	defer cancel()
	stopped.Killed = t.folder.has(flagKilled)
	if crashed {
		if err := t.accountForCrash(ctx, actor, stopped); err != nil {
			return nil, err
		}
	}
	if !stopped.GetRecovered() {
		var err error
		if stopped.Content, err = t.save(ctx, actor); err != nil {
			return nil, t.agent.snapshotFault("saving the data directory, which stays on the worker,", err)
		}
	}
	t.noteSaved(actor, actor.GetStatus().GetDataAttempt(), true)
	return outcome, nil
}

// endForSuspend writes a sandbox's memory to the folder, and stops any other program. A restart stops a sandbox
// too. An upgrade saves its memory for a revert, and the start that follows wakes a copy for its SIGTERM.
func (t *tender) endForSuspend(ctx context.Context, actor *v1.Actor) error {
	p, status := t.program, actor.GetStatus()
	restarts := status.GetRestarting() && !status.UpgradePending()
	if p != nil && (p.ready || p.restored) && (p.suspendsMemory && !restarts || status.GetGolden() && p.run.Sandboxed()) {
		return t.checkpoint(ctx)
	}
	if _, err := t.stop(ctx, t.agent.config.Timeouts.Drain); err != nil {
		return programFault("could not be stopped: %v", err)
	}
	return nil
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

func (a *Agent) snapshotFault(doing string, err error) error {
	// Not DEADLINE_EXCEEDED, which tells a caller that the work goes on.
	if errors.Is(err, context.DeadlineExceeded) {
		return apierr.New(v1.Error_INTERNAL, "%s took more than %s", doing, a.config.Timeouts.Snapshot)
	}
	return fmt.Errorf("%s failed: %w", doing, err)
}

// stop ends the program, if there is one. It hurries once ctx ends.
func (t *tender) stop(ctx context.Context, drain time.Duration) (killed bool, err error) {
	p := t.program
	if p == nil {
		return false, nil
	}
	gently := ctx.Err() == nil
	p.beginStop(gently)
	t.endVisit(ctx, drain)
	killed, err = p.run.Stop(ctx, process.Stop{Grace: p.run.Grace()})
	if gently && killed && p.run.Grace() > 0 {
		t.noteKilled()
	}
	t.set(func() { t.program = nil })
	p.logs.Close()
	p.run.Close()
	t.keepLogs() // while the snapshot is saved
	return killed, err
}

func (t *tender) noteKilled() {
	if err := t.folder.set(flagKilled); err != nil {
		t.logger.Error("the program outlasted its grace period, and the worker cannot note that", zap.Error(err))
	}
}

// hurried is a context that has ended, for the steps that hurry then.
func hurried() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return ctx
}

func (t *tender) kill() { t.end(hurried()) }

// hold freezes a sandbox that may not run here for now, and keeps its memory for a resume or a suspend.
func (t *tender) hold() {
	t.endVisit(hurried(), 0)
	if err := t.program.freezeFor(paused, true); err != nil {
		t.logger.Error("a sandbox that should be frozen runs on, without requests", zap.Error(err))
	}
	t.program.held = true
}

// shutDown is the end of the tender. A sandbox's memory goes to the folder or, failing that, stays
// frozen for the next agent to adopt. Any other program is stopped, and may still save to its directory.
func (t *tender) shutDown() {
	if t.program.hasMemory() && (t.program.ready || t.folder.lineage().Unsaved) {
		err := t.checkpoint(hurried())
		if err != nil && t.program.hasMemory() {
			t.logger.Warn("the sandbox stays frozen until the worker's next start", zap.Error(err))
			return
		}
	}
	t.end(t.agent.patient)
}

func (t *tender) end(ctx context.Context) {
	if _, err := t.stop(ctx, 0); err != nil {
		t.logger.Error("the program could not be ended", zap.Error(err))
	}
}

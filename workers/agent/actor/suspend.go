package actor

import (
	"context"

	"github.com/roost/roost/proto/apierr"
	v1 "github.com/roost/roost/proto/roost/v1"
)

// suspend lets open requests finish, ends the program and uploads its state.
// The folder stays until the server has logged the snapshot, and cleanUp removes it then.
func (r *runner) suspend(ctx context.Context, actor *v1.Actor) (*v1.ReportActorRequest, error) {
	stopped := &v1.ReportActorRequest_Stopped{}
	outcome := &v1.ReportActorRequest{Outcome: &v1.ReportActorRequest_Stopped_{Stopped: stopped}}
	if actor.GetStatus().GetPendingSnapshot() == "" {
		// The server never logged a start, so there is nothing to save.
		r.kill()
		r.removeFolder()
		return outcome, nil
	}
	if p := r.program; p != nil && p.preserved && p.run.HasExited() {
		r.kill()
	}
	crashed := r.program == nil && !r.folder.checkpoint().Exists()
	if err := r.endForSuspend(ctx, actor); err != nil {
		return nil, err
	}
	if !r.hasNewestData(actor) {
		return nil, apierr.New(v1.Error_DATA_LOSS, "%s", dataGone)
	}
	ctx, cancel := context.WithTimeout(ctx, r.manager.config.Timeouts.Snapshot)
	defer cancel()
	stopped.Killed = r.folder.has(markerKilled)
	if crashed {
		if err := r.accountForCrash(ctx, actor, stopped); err != nil {
			return nil, err
		}
	}
	if !stopped.GetRecovered() {
		content, err := r.saveFolder(ctx, actor)
		if err != nil {
			return nil, r.manager.snapshotError("saving the data directory, which stays on the worker,", err)
		}
		stopped.Content = content
	}
	r.markSaved(actor, actor.GetStatus().GetDataAttempt())
	return outcome, nil
}

// endForSuspend writes a sandbox's memory to the folder, and stops any other program. A restart stops a sandbox
// too. An upgrade does not: it saves the memory for a revert, and the next start sends SIGTERM to a copy (upgrade.go).
func (r *runner) endForSuspend(ctx context.Context, actor *v1.Actor) error {
	p, status := r.program, actor.GetStatus()
	if p != nil && (p.ready || p.restored) {
		restarts := status.GetRestarting() && !status.UpgradePending()
		if p.suspendsMemory && !restarts || status.GetGolden() && p.run.Sandboxed() {
			return r.checkpoint(ctx)
		}
	}
	if _, err := r.stop(ctx, r.manager.config.Timeouts.Drain); err != nil {
		return programError("could not be stopped: %v", err)
	}
	return nil
}

package actor

import (
	"context"
	"errors"
	"os"
	"slices"
	"time"

	"go.uber.org/zap"

	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/sys/disk"
	"github.com/roost/roost/workers/agent/node"
	"github.com/roost/roost/workers/runtime/launch"
)

// takeOver deals with the program that an earlier agent has left. It adopts a sandbox whose memory is still
// the actor's state. It ends any other program, gracefully if the actor may still need its data.
func (r *runner) takeOver() {
	m := r.manager
	defer m.takingOver.Done()
	m.mu.RLock()
	actor := r.assignment
	m.mu.RUnlock()
	status, launchSpec := actor.GetStatus(), &v1.ActorBrief{}
	// A program whose actor has moved away must not run again if it has volumes, which another worker may be using.
	mayRun := status.Host() == r.node.Name || status.Concerns(r.node.Name) && len(status.GetVolumes()) == 0
	if mayRun {
		launchSpec, _ = r.fetchLaunchSpec(r.node.Reporting, actor) // without it, the program gets the default grace period
	}
	if r.node.Reporting.Err() != nil {
		return // the agent is closing, so all stays as it is for the next one
	}
	// A sandbox whose memory has been written to the folder must not run again.
	if err := r.adoptOrEnd(actor, launchSpec, mayRun && !r.folder.checkpoint().Exists()); err != nil {
		// This is only logged, since an IDE that has gone must not keep the worker from starting.
		r.logger.Error("a program of the last start may still run", zap.Error(err))
	}
	if r.program == nil && r.folder.has(markerRestoring) {
		_ = os.Rename(r.folder.consumedCheckpoint(), string(r.folder.checkpoint())) // fails if it had not been moved yet
	}
	r.folder.clear(markerStarting, markerRestoring)
	if status.GetWorker() != r.node.Name {
		return
	}
	survived := r.program != nil || r.folder.checkpoint().Exists() || status.GetFullySaved()
	if state := status.GetState(); !survived && (state == v1.Actor_RUNNING || state == v1.Actor_PAUSED) {
		_ = m.report(r.node.Reporting, actor, m.withDowntime(workerRestartedReport())) // continueAttempt reports it again
	} else if status.GetHoldsSlot() {
		_ = m.report(r.node.Reporting, actor, m.withDowntime(takenOverReport())) // only the usage figures depend on it
	}
}

// adoptOrEnd kills the program of an earlier agent without a grace period unless mayRun is set.
func (r *runner) adoptOrEnd(actor *v1.Actor, launchSpec *v1.ActorBrief, mayRun bool) error {
	template := withActorEnv(launchSpec)
	adoptable := mayRun && r.mayAdopt(actor, template)
	options := r.manager.launchOptions(r.node.Graceful, r.folder, actor, template, nil)
	if adoptable {
		options = r.optionsToAdopt(actor, template, launchSpec)
	}
	run, err := r.node.Launcher.Adopt(options)
	if launch.NothingLeft(err) {
		return nil
	}
	if err != nil {
		return err
	}
	if adoptable && run.Sandboxed() && !run.HasExited() {
		err := r.adopt(run, options, template, actor)
		if err == nil {
			return nil
		}
		r.logger.Warn("the sandbox of the last start cannot be adopted", zap.Error(err))
	}
	killed, err := run.End(r.node.Graceful, mayRun)
	if killed && mayRun && run.Grace() > 0 {
		r.markKilled()
	}
	return err
}

// mayAdopt reports whether a sandbox that is still there would have work of the actor's in its memory.
func (r *runner) mayAdopt(actor *v1.Actor, template *v1.Template) bool {
	status, info := actor.GetStatus(), r.folder.dataInfo()
	otherTemplate := info.TemplateUID != "" && info.TemplateUID != template.GetMetadata().GetUid()
	switch state := status.GetState(); {
	case !template.GetSpec().GetExecutable().MaySandbox() || otherTemplate:
		return false
	case slices.Contains(status.GetStrandedOn(), r.node.Name):
		return info.Unsaved
	case state == v1.Actor_DELETING || state == v1.Actor_REVERTING || !r.hasNewestData(actor):
		return false
	default:
		return state == v1.Actor_RUNNING || state == v1.Actor_PAUSING || state == v1.Actor_PAUSED || !r.folder.has(markerStarting)
	}
}

// optionsToAdopt only logs a volume or code that is missing, since the sandbox has its mounts already.
func (r *runner) optionsToAdopt(actor *v1.Actor, template *v1.Template, launchSpec *v1.ActorBrief) launch.Input {
	paths, volumesErr := r.manager.prepareVolumes(actor, template)
	withCode, codeErr := r.pinCode(r.node.Graceful, launchSpec.GetBundle(), paths)
	if codeErr == nil {
		paths = withCode
	}
	if err := errors.Join(volumesErr, codeErr); err != nil {
		r.logger.Warn("a directory of an adopted sandbox is no longer the worker's", zap.Error(err))
	}
	options := r.manager.launchOptions(r.node.Graceful, r.folder, actor, template, paths)
	options.Secrets, options.SelfAPI = launchSpec.GetConfidences(), r.selfAPI
	return options
}

// adopt makes a sandbox the runner's program, and leaves it frozen.
func (r *runner) adopt(run node.Run, options launch.Input, template *v1.Template, actor *v1.Actor) error {
	// What an unfinished checkpoint has written counts against the sandbox's memory until it is removed.
	if err := errors.Join(disk.RemoveAll(r.folder.staging()), disk.RemoveAll(string(r.folder.checkpoint()))); err != nil {
		r.logger.Warn("an unfinished checkpoint stays", zap.Error(err))
	}
	ctx, cancel := context.WithTimeout(r.node.Graceful, options.StartTimeout)
	defer cancel()
	if err := run.Reclaim(ctx); err != nil {
		return err
	}
	r.manager.guardDisk(run, options)
	p := r.manager.newProgram(run, options, template)
	p.ready = true
	p.reasons = reasonPaused
	p.lastUse = time.Now()
	p.lastResults = actor.GetStatus().GetHealthProbeResults()
	r.setProgram(p)
	r.logger.Info("adopted a sandbox")
	return nil
}

// continueAttempt goes on with an attempt that an earlier agent began, and in which the actor is RUNNING, PAUSING or PAUSED.
func (r *runner) continueAttempt(ctx context.Context, actor *v1.Actor) (*v1.ReportActorRequest, error) {
	status := actor.GetStatus()
	switch state := status.GetState(); {
	case r.program != nil && state == v1.Actor_RUNNING:
		r.thaw(actor)
		return nil, r.supervise(ctx, r.activation)
	case r.program != nil:
		return r.supervisePaused(ctx, actor, r.program)
	case !r.folder.checkpoint().Exists() && !status.GetFullySaved():
		return r.manager.withDowntime(workerRestartedReport()), nil
	case state == v1.Actor_PAUSING:
		if err := r.manager.report(ctx, actor, pausedReport()); err != nil {
			return nil, err
		}
	}
	// The program is gone, but its whole state is in the folder or in a snapshot. A suspend makes that durable.
	return idleReport(v1.Sleep_DRAINED, false), nil
}

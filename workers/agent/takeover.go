package agent

import (
	"context"
	"errors"
	"os"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/sys/disk"
	"github.com/roost/roost/workers/runtime/launch"
)

// takeOver deals with the program that an earlier agent has left. It adopts a sandbox whose
// memory still counts. It ends any other program, gently if its data still counts.
func (t *tender) takeOver() {
	a := t.agent
	defer a.takingOver.Done()
	a.mu.RLock()
	actor := t.order
	a.mu.RUnlock()
	status, brief := actor.GetStatus(), &v1.ActorBrief{}
	counts := status.Host() == a.config.Name || status.Concerns(a.config.Name) && len(status.GetVolumes()) == 0
	if counts {
		brief, _ = a.config.Server.Brief(a.reporting, kinds.RefOf(actor), t.uid) // then the default grace period has to do
	}
	if a.reporting.Err() != nil {
		return // the agent is closing, so all stays as it is for the next
	}
	// A sandbox that has been written to the folder must not run again.
	if err := t.adoptOrEnd(actor, brief, counts && !t.folder.checkpoint().Exists()); err != nil {
		// An IDE that has gone must not keep the worker from starting.
		t.logger.Error("a program of the last start may still run", zap.Error(err))
	}
	if t.program == nil && t.folder.has(flagRestoring) {
		_ = os.Rename(t.folder.spent(), string(t.folder.checkpoint())) // or else it had not been moved yet
	}
	t.folder.clear(flagStarting, flagRestoring)
	if status.GetWorker() != a.config.Name {
		return
	}
	survived := t.program != nil || t.folder.checkpoint().Exists() || status.GetFullySaved()
	if state := status.GetState(); !survived && (state == v1.Actor_RUNNING || state == v1.Actor_PAUSED) {
		_ = a.report(a.reporting, actor, a.afterDowntime(restarted())) // the order that follows reports it again
	} else if status.GetHoldsSlot() {
		_ = a.report(a.reporting, actor, a.afterDowntime(&v1.ReportActorRequest{Outcome: &v1.ReportActorRequest_TakenOver{TakenOver: true}})) // it bears only on usage
	}
}

func (t *tender) adoptOrEnd(actor *v1.Actor, brief *v1.ActorBrief, counts bool) error {
	a, template := t.agent, withOwnEnv(brief)
	adoptable := counts && t.mayAdopt(actor, template)
	order := a.orderFor(a.patient, t.folder, actor, template, nil)
	if adoptable {
		order = t.orderToAdopt(actor, template, brief)
	}
	run, err := a.launcher.Adopt(order)
	if launch.NothingLeft(err) {
		return nil
	}
	if err != nil {
		return err
	}
	if adoptable && run.Sandboxed() && !run.HasExited() {
		if err = t.adopt(run, order, template, actor); err == nil {
			return nil
		}
		t.logger.Warn("the sandbox of the last start cannot be adopted", zap.Error(err))
	}
	killed, err := run.End(a.patient, counts)
	if killed && counts && run.Grace() > 0 {
		t.noteKilled()
	}
	return err
}

// mayAdopt reports whether a sandbox that is still there would have work of the actor's in its memory.
func (t *tender) mayAdopt(actor *v1.Actor, template *v1.Template) bool {
	status, noted := actor.GetStatus(), t.folder.lineage()
	switch state := status.GetState(); {
	case !template.GetSpec().GetExecutable().MaySandbox(), noted.TemplateUID != "" && noted.TemplateUID != template.GetMetadata().GetUid():
		return false
	case slices.Contains(status.GetStrandedOn(), t.agent.config.Name):
		return noted.Unsaved
	case state == v1.Actor_DELETING || state == v1.Actor_REVERTING || !t.hasUnsaved(actor):
		return false
	default:
		return state == v1.Actor_RUNNING || state == v1.Actor_PAUSING || state == v1.Actor_PAUSED || !t.folder.has(flagStarting)
	}
}

// orderToAdopt goes on past what is missing, since the sandbox has its mounts already.
func (t *tender) orderToAdopt(actor *v1.Actor, template *v1.Template, brief *v1.ActorBrief) launch.Order {
	a := t.agent
	paths, noVolumes := a.prepareVolumes(actor, template)
	withCode, noCode := t.takeCode(a.patient, brief.GetBundle(), paths)
	if noCode == nil {
		paths = withCode
	}
	if err := errors.Join(noVolumes, noCode); err != nil {
		t.logger.Warn("a directory of an adopted sandbox is no longer the worker's", zap.Error(err))
	}
	order := a.orderFor(a.patient, t.folder, actor, template, paths)
	order.Confidences, order.Door = brief.GetConfidences(), t.door
	return order
}

// adopt makes a sandbox the tender's program, and leaves it frozen.
func (t *tender) adopt(run *launch.Run, order launch.Order, template *v1.Template, actor *v1.Actor) error {
	// What an unfinished checkpoint has written counts against the sandbox's memory until it is removed.
	if err := errors.Join(disk.RemoveAll(t.folder.aside()), disk.RemoveAll(string(t.folder.checkpoint()))); err != nil {
		t.logger.Warn("an unfinished checkpoint stays", zap.Error(err))
	}
	ctx, cancel := context.WithTimeout(t.agent.patient, order.StartTimeout)
	defer cancel()
	if err := run.Reclaim(ctx); err != nil {
		return err
	}
	t.agent.guardDisk(run, order)
	p := newProgram(run, order, template)
	p.ready, p.reasons, p.lastUse, p.lastResults = true, paused, time.Now(), actor.GetStatus().GetHealthProbeResults()
	t.set(func() { t.program = p })
	t.logger.Info("adopted a sandbox")
	return nil
}

// carryOn goes on with an attempt that an earlier agent began, and in which the actor is RUNNING, PAUSING or PAUSED.
func (t *tender) carryOn(ctx context.Context, actor *v1.Actor) (*v1.ReportActorRequest, error) {
	status := actor.GetStatus()
	switch state := status.GetState(); {
	case t.program != nil && state == v1.Actor_RUNNING:
		t.thaw(actor)
		return nil, t.supervise(ctx, t.visit)
	case t.program != nil:
		return t.stayPaused(ctx, actor, t.program)
	case !t.folder.checkpoint().Exists() && !status.GetFullySaved():
		return t.agent.afterDowntime(restarted()), nil
	case state == v1.Actor_PAUSING:
		if err := t.reportPaused(ctx, actor); err != nil {
			return nil, err
		}
	}
	// Nothing is lost, and a suspend makes that durable.
	return idle(v1.Sleep_DRAINED, false), nil
}

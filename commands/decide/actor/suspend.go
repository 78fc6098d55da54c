package actor

import (
	"fmt"

	"github.com/roost/roost/commands/decide/snapshot"
	"github.com/roost/roost/commands/decision"
	"github.com/roost/roost/proto/apierr"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/syntax/names"
)

func pause(d decider, _ *v1.PauseActorRequest) (decision.Outcome, error) {
	switch state := d.status.GetState(); {
	case state == v1.Actor_RUNNING:
		return d.startPause(v1.Sleep_CAUSE_UNSPECIFIED), nil
	case state != v1.Actor_PAUSING && state != v1.Actor_PAUSED:
		return d.wrongState("only a RUNNING actor can be paused")
	case d.status.GetGoal() != v1.Actor_PAUSED:
		return d.Record(&v1.ActorPauseRequested{}), nil
	default:
		return decision.Outcome{}, nil
	}
}

func (d decider) startPause(cause v1.Sleep_Cause) decision.Outcome {
	return d.Record(&v1.ActorPauseRequested{Cause: cause}, &v1.ActorPauseStarted{Attempt: d.nextAttempt()})
}

// suspend decides a caller's suspend: the actor's worker is to save it and stop its program.
func suspend(d decider, _ *v1.SuspendActorRequest) (decision.Outcome, error) {
	switch state := d.status.GetState(); {
	case state == v1.Actor_DELETING:
		return d.wrongState("it cannot be suspended")
	case state != v1.Actor_SUSPENDING && state != v1.Actor_REVERTING && d.ifUp(d.status.Host()) != "":
		return d.Record(&v1.ActorSuspendRequested{}, d.suspendStarted()), nil
	case d.status.GetGoal() == v1.Actor_RUNNING && (d.status.GetUnsavedOn() == "" || state == v1.Actor_SUSPENDING):
		// This only cancels the wait for a slot.
		return d.Record(&v1.ActorSuspendRequested{}), nil
	case state == v1.Actor_SUSPENDED || state == v1.Actor_SUSPENDING || state == v1.Actor_REVERTING:
		return decision.Outcome{}, nil
	case d.status.Host() != "":
		return d.wrongState(fmt.Sprintf(
			"its unsaved data is on worker %q, which is down, so bring that back or revert the actor", d.status.Host()))
	default:
		// It has crashed and has nothing unsaved, so no worker has anything to do.
		return d.Record(&v1.ActorSuspendRequested{}, d.suspendStarted(), &v1.ActorSuspended{}), nil
	}
}

// putToSleep is a suspend that no caller asked for. An actor that waits to wake goes on waiting.
func (d decider) putToSleep(cause v1.Sleep_Cause) decision.Outcome {
	if d.status.GetGoal() == v1.Actor_RUNNING && d.status.GetState() != v1.Actor_RUNNING {
		return d.Record(d.suspendStarted())
	}
	return d.Record(&v1.ActorSuspendRequested{Cause: cause}, d.suspendStarted())
}

// suspendStarted is the event that tells the worker to save the actor. It names the snapshot, so that a worker that tries
// again writes to the same folder.
func (d decider) suspendStarted() *v1.ActorSuspendStarted {
	started := &v1.ActorSuspendStarted{Worker: d.status.Host(), Attempt: d.nextAttempt()}
	savedWhilePaused := d.status.GetState() == v1.Actor_PAUSED && d.status.GetFullySaved()
	if d.status.GetUnsavedOn() != "" && !savedWhilePaused {
		started.Snapshot = names.Generate(d.Ref.Name, d.Seed.String())
	}
	return started
}

const killedLoss = "the program outlasted its grace period and was killed, so it may not have saved all"

// finishSuspend records that the worker has stopped the program and stored its snapshot, if there was anything to save.
func (p Policy) finishSuspend(d decider, stopped *v1.ReportActorRequest_Stopped) (decision.Outcome, error) {
	name, latest := d.status.GetPendingSnapshot(), d.status.GetLatestSnapshot()
	if name == "" {
		return d.Record(&v1.ActorSuspended{}), nil
	}
	if stopped.GetContent() == nil && (!stopped.GetRecovered() || latest == "") {
		return decision.Outcome{}, apierr.Invalid("stopped.content", "is required, since %s has data to save", d.Ref)
	}
	var outcome decision.Outcome
	suspended, lastGood := &v1.ActorSuspended{Killed: stopped.GetKilled(), DataLoss: stopped.GetDataLoss()}, ""
	if stopped.GetKilled() {
		suspended.DataLoss = killedLoss
	}
	if suspended.GetDataLoss() != "" {
		lastGood = latest
		suspended.DataLoss, outcome = withPinnedSnapshot(suspended.GetDataLoss(), lastGood), d.pinForLoss(lastGood)
	}
	if stopped.GetContent() == nil {
		name, suspended.Recovered = latest, true
	} else {
		outcome = outcome.Then(d.createSnapshot(name, stopped.GetContent()))
		suspended.Snapshot, suspended.SnapshotBytes = name, stopped.GetContent().GetSizeBytes()
		suspended.ExpiredSnapshots = p.surplusSnapshots(d, lastGood)
	}
	if d.status.GetSaving().GetPin() {
		outcome, suspended.ExpiredSnapshots = outcome.Then(d.pinRequested(name)), nil
	}
	outcome = outcome.And(d.Ref, suspended)
	if d.hasCrashed() {
		outcome = outcome.And(d.Ref, d.sameCrash())
	}
	return snapshot.Release(d.state, outcome, d.Ref.Tenant, suspended.GetExpiredSnapshots()...), nil
}

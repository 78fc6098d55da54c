package actor

import (
	"fmt"
	"slices"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/roost/roost/commands/decide/snapshot"
	"github.com/roost/roost/commands/decision"
	"github.com/roost/roost/proto/apierr"
	v1 "github.com/roost/roost/proto/roost/v1"
)

// The back-off doubles up to 2^maxDoublings times Policy.CrashBackoff. A program
// that has lasted that long starts a new count.
const maxDoublings = 6

// report returns ABORTED for a report that is late or repeated. The worker then
// learns what is wanted now from the actor's changes.
func report(s subject, request *v1.ReportActorRequest) (decision.Outcome, error) {
	own, state := request.GetUid() == s.actor.GetMetadata().GetUid(), s.status.GetState()
	switch idle := request.GetIdle(); {
	case own && request.GetSalvaged() != nil && s.isNews(request.GetSalvaged()):
		return s.Record(&v1.ActorSalvaged{Salvage: request.GetSalvaged()}), nil
	case own && s.endsSalvage(request):
		return s.finishSalvage(request.GetSnapshotted()), nil
	case !own || request.GetAttempt() != s.status.GetAttempt() || s.status.GetWorker() == "":
	case request.GetStarted() != nil && state == v1.Actor_RESUMING:
		started := proto.CloneOf(request.GetStarted())
		started.Time = timestamppb.New(s.Time)
		return s.recordStart(started), nil
	case request.GetAbandoned() != nil && state == v1.Actor_RESUMING && s.status.GetUnsavedOn() == "":
		return s.Record(&v1.ActorResumeAbandoned{Message: request.GetAbandoned().GetMessage() + "; the next wake tries again"}), nil
	case request.GetProbed() != nil && state == v1.Actor_RUNNING:
		return s.probed(request.GetProbed()), nil
	case idle.GetPause() && state == v1.Actor_RUNNING:
		return s.startPause(idle.GetCause()), nil
	case idle != nil && (state == v1.Actor_RUNNING || state == v1.Actor_PAUSED):
		return s.putToSleep(idle.GetCause()), nil
	case request.GetPaused() != nil && state == v1.Actor_PAUSING:
		return s.Record(&v1.ActorPaused{NextSaveTime: s.nextPausedSave()}), nil
	case request.GetStopped() != nil && state == v1.Actor_SUSPENDING:
		return s.finishSuspend(request.GetStopped())
	case request.GetReleased() != nil && state == v1.Actor_REVERTING:
		return s.Record(&v1.ActorReverted{}), nil
	case request.GetReleased() != nil && state == v1.Actor_DELETING:
		return s.finishDelete(decision.Outcome{}), nil
	case request.GetCrashed() != nil && state != v1.Actor_DELETING && state != v1.Actor_REVERTING:
		crashed := request.GetCrashed()
		return s.crash(crashed.GetCode(), crashed.GetCause(), crashed.GetMessage()), nil
	}
	return decision.Outcome{}, apierr.New(v1.Error_ABORTED, "the report on attempt %d is stale: %s is %s on attempt %d",
		request.GetAttempt(), s.Ref, state, s.status.GetAttempt())
}

func (s subject) isNews(salvage *v1.Salvage) bool {
	known := slices.ContainsFunc(s.status.GetSalvage(), func(kept *v1.Salvage) bool { return kept.GetPath() == salvage.GetPath() })
	return slices.Contains(s.status.GetStrandedOn(), salvage.GetWorker()) || salvage.GetPath() != "" && !known
}

func (s subject) probed(probes *v1.ProbeResults) decision.Outcome {
	if proto.Equal(probes, &v1.ProbeResults{Results: s.status.GetHealthProbeResults(), HealthStatus: s.status.GetHealthStatus()}) {
		return decision.Outcome{}
	}
	return s.Record(&v1.ActorProbed{Probes: probes})
}

// crash holds only the program's own faults against it.
func (s subject) crash(code v1.Error_Code, cause v1.ActorCrashed_Cause, message string) decision.Outcome {
	crashed := &v1.ActorCrashed{Code: code, Cause: cause, Message: message, Crashes: s.status.GetCrashes()}
	if code == v1.Error_DATA_LOSS && cause == v1.ActorCrashed_START_FAILED {
		crashed.Message += s.wayBack()
	}
	if template := s.status.GetUpgrade().GetStarting(); template != "" && cause == v1.ActorCrashed_START_FAILED {
		crashed.Message = fmt.Sprintf("the upgrade to template %q failed, and its data is as it was: %s", template, crashed.GetMessage())
	}
	if !cause.OwnFault() {
		return s.Record(crashed)
	}
	if cause != v1.ActorCrashed_START_FAILED && s.Time.Sub(s.status.GetStartTime().AsTime()) >= s.policy.CrashBackoff<<maxDoublings {
		crashed.Crashes = 0
	}
	if crashed.Crashes++; crashed.GetCrashes() > 1 {
		crashed.RetryTime = timestamppb.New(s.Time.Add(s.policy.CrashBackoff << min(crashed.GetCrashes()-2, maxDoublings)))
	}
	return s.Record(crashed)
}

// wayBack is advice for an actor whose latest snapshot cannot be used.
func (s subject) wayBack() string {
	kept := s.status.GetSnapshots()
	if latest := slices.Index(kept, s.status.GetLatestSnapshot()); latest > 0 {
		return fmt.Sprintf("; revert the actor to the older snapshot %q", kept[latest-1])
	}
	return "; the actor keeps no older snapshot"
}

const killedLoss = "the program outlasted its grace period and was killed, so it may not have saved all"

func (s subject) finishSuspend(stopped *v1.ReportActorRequest_Stopped) (decision.Outcome, error) {
	name, latest := s.status.GetPendingSnapshot(), s.status.GetLatestSnapshot()
	if name == "" {
		return s.Record(&v1.ActorSuspended{}), nil
	}
	if stopped.GetContent() == nil && (!stopped.GetRecovered() || latest == "") {
		return decision.Outcome{}, apierr.Invalid("stopped.content", "is required, since %s has data to save", s.Ref)
	}
	var outcome decision.Outcome
	suspended, lastGood := &v1.ActorSuspended{Killed: stopped.GetKilled(), DataLoss: stopped.GetDataLoss()}, ""
	if stopped.GetKilled() {
		suspended.DataLoss = killedLoss
	}
	if suspended.GetDataLoss() != "" {
		lastGood = latest
		suspended.DataLoss, outcome = withWayBack(suspended.GetDataLoss(), lastGood), s.pinForLoss(lastGood)
	}
	if stopped.GetContent() == nil {
		name, suspended.Recovered = latest, true
	} else {
		outcome = outcome.Then(s.createSnapshot(name, stopped.GetContent()))
		suspended.Snapshot, suspended.SnapshotBytes, suspended.ExpiredSnapshots = name, stopped.GetContent().GetSizeBytes(), s.surplusSnapshots(lastGood)
	}
	if s.status.GetSaving().GetPin() {
		outcome, suspended.ExpiredSnapshots = outcome.Then(s.pinRequested(name)), nil
	}
	outcome = outcome.And(s.Ref, suspended)
	if s.hasCrashed() {
		outcome = outcome.And(s.Ref, s.sameCrash())
	}
	return snapshot.Release(s.state, outcome, s.Ref.Tenant, suspended.GetExpiredSnapshots()...), nil
}

// hasCrashed reports whether the actor has crashed, and no command has given it a goal since.
// A save of its data then leaves it CRASHED.
func (s subject) hasCrashed() bool {
	return s.status.GetCrashCause() != v1.ActorCrashed_CAUSE_UNSPECIFIED && s.status.GetFailure() != v1.Error_CODE_UNSPECIFIED
}

// sameCrash puts the actor back as it was before its data was saved.
func (s subject) sameCrash() *v1.ActorCrashed {
	crashed := &v1.ActorCrashed{Code: s.status.GetFailure(), Cause: s.status.GetCrashCause(), Message: s.status.GetMessage(), Crashes: s.status.GetCrashes()}
	if crashed.GetCause() == v1.ActorCrashed_WORKER_LOST {
		crashed.Cause, crashed.Message = v1.ActorCrashed_WORKER_RESTARTED, fmt.Sprintf("worker %q was lost; it came back, and has saved the actor's work", s.status.GetWorker())
	}
	return crashed
}

func (s subject) createSnapshot(name string, content *v1.SnapshotContent) decision.Outcome {
	return snapshot.Create(decision.Outcome{}, s.state.Tenant(s.Ref.Tenant), name, s.snapshotSpec(content))
}

func (s subject) snapshotSpec(content *v1.SnapshotContent) *v1.SnapshotSpec {
	return &v1.SnapshotSpec{
		Actor: s.Ref.Name, ActorUid: s.actor.GetMetadata().GetUid(),
		GivenSecrets: s.givenSecrets(), Template: s.actor.CurrentTemplate(), TemplateUid: s.state.TemplateOf(s.actor).GetMetadata().GetUid(),
		Area: s.state.Tenant(s.Ref.Tenant).GetMetadata().GetUid(), Content: content, Limits: s.status.GetLimits(),
	}
}

package actor

import (
	"fmt"
	"time"

	"github.com/roost/roost/commands/decision"
	"github.com/roost/roost/commands/internal/rules"
	"github.com/roost/roost/commands/snapshot"
	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/kinds"
	"github.com/roost/roost/proto/names"
	v1 "github.com/roost/roost/proto/roost/v1"
)

// saveRetry is how soon a snapshot that failed is tried again, unless maxUnsavedAge is shorter.
const saveRetry = time.Minute

func (s subject) maxUnsavedAge() time.Duration {
	return s.state.TemplateOf(s.actor).GetSpec().GetMaxUnsavedAge().AsDuration()
}

// requestSnapshot leaves the start to the timer if the actor is on its way somewhere, or is being saved already.
func requestSnapshot(s subject, _ *v1.SnapshotActorRequest) (decision.Outcome, error) {
	holder := s.status.GetUnsavedOn()
	if err := s.requireOrdinary("saved"); err != nil || holder == "" {
		return decision.Outcome{}, err
	}
	if s.ifUp(holder) == "" {
		return s.wrongState(fmt.Sprintf("its unsaved data is on worker %q, which is down", holder))
	}
	if err := rules.RoomForSnapshots(s.state, s.state.Tenant(s.Ref.Tenant), 1); err != nil {
		return decision.Outcome{}, err
	}
	outcome := s.Record(&v1.ActorSnapshotRequested{})
	if s.status.GetState() == v1.Actor_CRASHED || s.status.CanBeDrained() && !s.status.IsSaving() {
		outcome = outcome.Then(s.startSave())
	}
	return outcome, nil
}

// startSave suspends an actor that has crashed, since that has no program to keep.
func (s subject) startSave() decision.Outcome {
	switch holder := s.status.GetUnsavedOn(); {
	case s.status.GetState() != v1.Actor_CRASHED:
		return s.Record(&v1.ActorSnapshotStarted{Snapshot: names.Generate(s.Ref.Name, s.Seed.String())})
	case s.ifUp(holder) == "":
		return s.Record(&v1.ActorSnapshotFailed{Failure: &v1.Error{Code: v1.Error_UNAVAILABLE, Message: fmt.Sprintf("worker %q is down", holder)}})
	default:
		return s.Record(s.suspendStarted())
	}
}

func (s subject) finishSave(result *v1.ReportActorRequest_Snapshotted) decision.Outcome {
	age, content := s.maxUnsavedAge(), result.GetContent()
	if content == nil {
		failed := &v1.ActorSnapshotFailed{Failure: result.GetFailure()}
		if age > 0 {
			failed.NextTime = s.in(min(age, saveRetry))
		}
		return s.Record(failed)
	}
	taken := &v1.ActorSnapshotTaken{Snapshot: result.GetSnapshot(), SnapshotBytes: content.GetSizeBytes(), ExpiredSnapshots: s.surplusSnapshots()}
	if age > 0 && s.status.GetState() == v1.Actor_RUNNING {
		// However long a save takes, the program gets some time to run before the next.
		taken.NextTime = s.in(max(age-s.Time.Sub(s.status.GetSaving().GetStartTime().AsTime()), age/2))
	}
	outcome := s.createSnapshot(result.GetSnapshot(), content).And(s.Ref, taken)
	return snapshot.Release(s.state, outcome, s.Ref.Tenant, taken.GetExpiredSnapshots()...)
}

func sizeOf(state Reads, tenant, name string) uint64 {
	if name == "" {
		return 0
	}
	return state.Snapshot(tenant, name).GetSpec().GetContent().GetSizeBytes()
}

// saved is the goal of a snapshot. A suspend that comes between meets it too.
func saved(object kinds.Object, _ bool) decision.Progress {
	actor, _ := object.(*v1.Actor)
	ref, status := kinds.RefOf(actor), actor.GetStatus()
	switch state, cause, failure := status.GetState(), status.GetCrashCause(), status.GetSaving().GetFailure(); {
	case state == v1.Actor_REVERTING || state == v1.Actor_DELETING:
		return settled(apierr.New(v1.Error_ABORTED, "%s is %s, so its unsaved state is dropped", ref, state))
	case failure != nil:
		return settled(apierr.New(failure.GetCode(), "no snapshot was taken of %s: %s", ref, failure.GetMessage()))
	case status.GetSaving().GetRequestTime() == nil:
		return settled(nil)
	case state == v1.Actor_CRASHED && (cause == v1.ActorCrashed_SAVE_FAILED || cause == v1.ActorCrashed_WORKER_LOST):
		return settled(apierr.New(status.GetFailure(), "%s is %s: %s", ref, state, status.GetMessage()))
	}
	return decision.Progress{}
}

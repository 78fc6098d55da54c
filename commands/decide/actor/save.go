package actor

import (
	"cmp"
	"fmt"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/roost/roost/commands/decide/snapshot"
	"github.com/roost/roost/commands/decision"
	"github.com/roost/roost/commands/decision/rules"
	"github.com/roost/roost/projections/views"
	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/syntax/names"
)

const (
	// saveRetry is how soon a snapshot that failed is tried again, unless maxUnsavedAge is shorter.
	saveRetry = time.Minute
	// pausedSaveDelay is how long an actor is paused before it is saved. A short pause thus costs no snapshot.
	pausedSaveDelay = 10 * time.Second
)

// maxUnsavedAge is 0 if the actor is saved only when someone asks.
func (s subject) maxUnsavedAge() time.Duration {
	if s.status.GetGolden() {
		return 0
	}
	return s.state.TemplateOf(s.actor).GetSpec().UnsavedAgeLimit()
}

func (s subject) nextPausedSave() *timestamppb.Timestamp {
	if s.maxUnsavedAge() == 0 {
		return nil
	}
	return s.in(pausedSaveDelay)
}

// requestSnapshot leaves the start to the timer if the actor is on its way somewhere, or is being saved already.
func requestSnapshot(s subject, request *v1.SnapshotActorRequest) (decision.Outcome, error) {
	holder, pin := s.status.GetUnsavedOn(), !request.GetAutomatic()
	err := s.requireOrdinary("saved")
	if pin {
		err = cmp.Or(err, s.requireForked(), s.roomForPin())
	}
	switch {
	case err != nil:
		return decision.Outcome{}, err
	case !s.status.HasUnsavedWork() && pin:
		return s.pinRequested(s.status.GetLatestSnapshot()), nil
	case !s.status.HasUnsavedWork():
		return decision.Outcome{}, nil
	case s.ifUp(holder) == "":
		return s.wrongState(fmt.Sprintf("its unsaved data is on worker %q, which is down", holder))
	}
	if err := rules.RoomForSnapshots(s.state, s.state.Tenant(s.Ref.Tenant), 1); err != nil {
		return decision.Outcome{}, err
	}
	outcome := s.Record(&v1.ActorSnapshotRequested{Pin: pin})
	if s.status.GetState() == v1.Actor_CRASHED || s.status.CanBeDrained() && !s.status.IsSaving() {
		outcome = outcome.Then(s.startSave())
	}
	return outcome, nil
}

// startSave saves an actor that has crashed by way of a suspend, since that has no program to keep.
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
	// A frozen program whose memory is not in the snapshot may have work that it would save on SIGTERM.
	// One with volumes may have written to them in the moment that it ran after its checkpoint.
	stopped := s.state.TemplateOf(s.actor).GetSpec().GetSnapshots().GetOnPause() == v1.SnapshotSpec_DATA
	taken.Complete = s.status.GetState() == v1.Actor_PAUSED && (stopped || content.GetScope() == v1.SnapshotSpec_FULL && len(s.status.GetVolumes()) == 0)
	outcome, saving := s.createSnapshot(result.GetSnapshot(), content), s.status.GetSaving()
	if saving.GetPin() && (taken.GetComplete() || !saving.GetRequestTime().AsTime().After(saving.GetStartTime().AsTime())) {
		outcome, taken.ExpiredSnapshots = outcome.Then(s.pinRequested(result.GetSnapshot())), nil
	}
	return snapshot.Release(s.state, outcome.And(s.Ref, taken), s.Ref.Tenant, taken.GetExpiredSnapshots()...)
}

func sizeOf(state views.State, tenant, name string) uint64 {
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

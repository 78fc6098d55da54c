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
func (d decider) maxUnsavedAge() time.Duration {
	if d.status.GetGolden() {
		return 0
	}
	return d.state.TemplateOf(d.actor).GetSpec().UnsavedAgeLimit()
}

func (d decider) nextPausedSave() *timestamppb.Timestamp {
	if d.maxUnsavedAge() == 0 {
		return nil
	}
	return d.in(pausedSaveDelay)
}

// requestSnapshot saves the actor without suspending it. If the actor is between two states or is being saved already, the
// timer starts the snapshot later.
func requestSnapshot(d decider, request *v1.SnapshotActorRequest) (decision.Outcome, error) {
	holder, pin := d.status.GetUnsavedOn(), !request.GetAutomatic()
	err := d.requireOrdinary("saved")
	if pin {
		err = cmp.Or(err, d.requireForked(), d.roomForPin())
	}
	switch {
	case err != nil:
		return decision.Outcome{}, err
	case !d.status.HasUnsavedWork() && pin:
		return d.pinRequested(d.status.GetLatestSnapshot()), nil
	case !d.status.HasUnsavedWork():
		return decision.Outcome{}, nil
	case d.ifUp(holder) == "":
		return d.wrongState(fmt.Sprintf("its unsaved data is on worker %q, which is down", holder))
	}
	if err := rules.RoomForSnapshots(d.state, d.state.Tenant(d.Ref.Tenant), 1); err != nil {
		return decision.Outcome{}, err
	}
	outcome := d.Record(&v1.ActorSnapshotRequested{Pin: pin})
	if d.status.GetState() == v1.Actor_CRASHED || d.status.CanBeDrained() && !d.status.IsSaving() {
		outcome = outcome.Then(d.startSave())
	}
	return outcome, nil
}

// startSave starts a snapshot. A crashed actor has no program to keep running, so it is saved by a suspend.
func (d decider) startSave() decision.Outcome {
	switch holder := d.status.GetUnsavedOn(); {
	case d.status.GetState() != v1.Actor_CRASHED:
		return d.Record(&v1.ActorSnapshotStarted{Snapshot: names.Generate(d.Ref.Name, d.Seed.String())})
	case d.ifUp(holder) == "":
		return d.Record(&v1.ActorSnapshotFailed{
			Failure: &v1.Error{Code: v1.Error_UNAVAILABLE, Message: fmt.Sprintf("worker %q is down", holder)},
		})
	default:
		return d.Record(d.suspendStarted())
	}
}

// finishSave records the result of a snapshot that was taken without a suspend.
func (p Policy) finishSave(d decider, result *v1.ReportActorRequest_Snapshotted) decision.Outcome {
	age, content := d.maxUnsavedAge(), result.GetContent()
	if content == nil {
		failed := &v1.ActorSnapshotFailed{Failure: result.GetFailure()}
		if age > 0 {
			failed.NextTime = d.in(min(age, saveRetry))
		}
		return d.Record(failed)
	}
	taken := &v1.ActorSnapshotTaken{
		Snapshot:         result.GetSnapshot(),
		SnapshotBytes:    content.GetSizeBytes(),
		ExpiredSnapshots: p.surplusSnapshots(d),
	}
	if age > 0 && d.status.GetState() == v1.Actor_RUNNING {
		// However long a save takes, the program gets some time to run before the next.
		taken.NextTime = d.in(max(age-d.Time.Sub(d.status.GetSaving().GetStartTime().AsTime()), age/2))
	}
	// A snapshot is complete if a suspend would add nothing to it. That is not so for a frozen program whose memory
	// is left out, which may have work to save on SIGTERM. Nor is it for one with volumes, which runs for a moment
	// after its checkpoint and may write to them.
	stopped := d.state.TemplateOf(d.actor).GetSpec().GetSnapshots().GetOnPause() == v1.SnapshotSpec_DATA
	taken.Complete = d.status.GetState() == v1.Actor_PAUSED &&
		(stopped || content.GetScope() == v1.SnapshotSpec_FULL && len(d.status.GetVolumes()) == 0)
	outcome, saving := d.createSnapshot(result.GetSnapshot(), content), d.status.GetSaving()
	if saving.GetPin() && (taken.GetComplete() || !saving.GetRequestTime().AsTime().After(saving.GetStartTime().AsTime())) {
		outcome, taken.ExpiredSnapshots = outcome.Then(d.pinRequested(result.GetSnapshot())), nil
	}
	return snapshot.Release(d.state, outcome.And(d.Ref, taken), d.Ref.Tenant, taken.GetExpiredSnapshots()...)
}

func sizeOf(state views.State, tenant, name string) uint64 {
	if name == "" {
		return 0
	}
	return state.Snapshot(tenant, name).GetSpec().GetContent().GetSizeBytes()
}

// saved is the goal of a snapshot. A suspend in the meantime reaches it too.
func saved(object kinds.Object, _ bool) decision.Progress {
	actor, _ := object.(*v1.Actor)
	ref, status := kinds.RefOf(actor), actor.GetStatus()
	switch state, cause, failure := status.GetState(), status.GetCrashCause(), status.GetSaving().GetFailure(); {
	case state == v1.Actor_REVERTING || state == v1.Actor_DELETING:
		return finished(apierr.New(v1.Error_ABORTED, "%s is %s, so its unsaved state is dropped", ref, state))
	case failure != nil:
		return finished(apierr.New(failure.GetCode(), "no snapshot was taken of %s: %s", ref, failure.GetMessage()))
	case status.GetSaving().GetRequestTime() == nil:
		return finished(nil)
	case state == v1.Actor_CRASHED && (cause == v1.ActorCrashed_SAVE_FAILED || cause == v1.ActorCrashed_WORKER_LOST):
		return finished(apierr.New(status.GetFailure(), "%s is %s: %s", ref, state, status.GetMessage()))
	}
	return decision.Progress{}
}

func (d decider) createSnapshot(name string, content *v1.SnapshotContent) decision.Outcome {
	return snapshot.Create(decision.Outcome{}, d.state.Tenant(d.Ref.Tenant), name, d.snapshotSpec(content))
}

func (d decider) snapshotSpec(content *v1.SnapshotContent) *v1.SnapshotSpec {
	return &v1.SnapshotSpec{
		Actor: d.Ref.Name, ActorUid: d.actor.GetMetadata().GetUid(),
		GivenSecrets: d.givenSecrets(), Template: d.actor.CurrentTemplate(),
		TemplateUid: d.state.TemplateOf(d.actor).GetMetadata().GetUid(),
		Area:        d.state.Tenant(d.Ref.Tenant).GetMetadata().GetUid(), Content: content, Limits: d.status.GetLimits(),
	}
}

// givenSecrets reports whether the program's memory may hold a secret of this actor's env, or of one that it was cloned from.
func (d decider) givenSecrets() bool {
	latest := d.status.GetLatestSnapshot()
	return d.status.GetGivenSecrets() || latest != "" && d.state.Snapshot(d.Ref.Tenant, latest).GetSpec().GetGivenSecrets()
}

package actor

import (
	"time"

	"github.com/google/uuid"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/roost/roost/commands/decide/placement"
	"github.com/roost/roost/commands/decision"
	"github.com/roost/roost/projections/views"
	v1 "github.com/roost/roost/proto/roost/v1"
)

// Handle is how a roll-out changes one of its actors. Each method that takes an outcome adds to it. None depends on the
// Policy.
type Handle struct{ d decider }

// HandleOf returns the handle of an actor, for a decision that may change other actors too.
func HandleOf(state views.State, stamp decision.Stamp, actor *v1.Actor) Handle {
	// Each actor gets its own seed. Otherwise two long names with the same beginning could get the same snapshot name.
	stamp.Seed = uuid.NewSHA1(stamp.Seed, []byte(actor.GetMetadata().GetUid()))
	return Handle{newDecider(state, stamp, actor)}
}

// Has reports whether the actor's spec names the template.
func (h Handle) Has(template string) bool {
	return h.d.knownName(template) == h.d.actor.GetSpec().GetTemplate()
}

// Ran reports whether the actor's data is from the template.
func (h Handle) Ran(template string) bool { return h.d.knownName(template) == h.d.actor.DataTemplate() }

// Retarget changes the spec's template.
func (h Handle) Retarget(outcome decision.Outcome, template string) (decision.Outcome, error) {
	spec, metadata := proto.CloneOf(h.d.actor.GetSpec()), h.d.actor.GetMetadata()
	spec.Template = h.d.knownName(template)
	if err := h.d.checkTemplate(spec.GetTemplate()); err != nil || h.Has(template) {
		return outcome, err
	}
	return outcome.And(h.d.Ref, &v1.ActorUpdated{Labels: metadata.GetLabels(), Annotations: metadata.GetAnnotations(), Spec: spec}), nil
}

// SuspendAndWake saves and wakes the actor, whose worker must be up.
func (h Handle) SuspendAndWake(outcome decision.Outcome, deadline time.Time) decision.Outcome {
	return h.d.suspendAndWake(outcome, deadline, false)
}

// Wake has an actor that is at rest, or being reverted, wait for a slot.
func (h Handle) Wake(outcome decision.Outcome, deadline time.Time) decision.Outcome {
	return outcome.And(h.d.Ref, &v1.ActorResumeRequested{SlotDeadline: timestamppb.New(deadline)})
}

// Suspend suspends the actor, if it can be.
func (h Handle) Suspend(outcome decision.Outcome) decision.Outcome {
	return outcome.Then(TrySuspend(h.d.state, h.d.Stamp, h.d.actor))
}

// Undo reverts the actor to before its upgrade. What the new program has saved stays in a pinned snapshot.
// The actor always keeps the snapshot that this goes back to, so no other one expires.
func (h Handle) Undo(outcome decision.Outcome) (decision.Outcome, error) {
	d := h.d
	started, err := d.planRevert(&v1.RevertActorRequest{Upgrade: true})
	if err != nil {
		return outcome, err
	}
	if latest := d.status.GetLatestSnapshot(); !d.status.UpgradePending() && latest != d.status.GetUpgrade().GetPreviousSnapshot() {
		outcome = outcome.Then(d.pinForLoss(latest))
	}
	if started == nil {
		return outcome, nil
	}
	return outcome.Then(d.resolveForks(d.recordRevert(started))), nil
}

// Blocker says why the actor cannot wake until someone acts, or is empty.
func (h Handle) Blocker() string {
	if result := placement.Find(h.d.state, h.d.actor, h.d.status.GetForced()); result.Final {
		return result.Refusal
	}
	return ""
}

// The functions below serve templates, which use an actor to make a golden snapshot, and the pause of a tenant.

// Suspend suspends an actor that is RUNNING or PAUSED.
func Suspend(state views.State, stamp decision.Stamp, actor *v1.Actor) decision.Outcome {
	return newDecider(state, stamp, actor).putToSleep(v1.Sleep_CAUSE_UNSPECIFIED)
}

// TrySuspend suspends an actor in any state. If it cannot be suspended yet, the outcome is empty.
func TrySuspend(state views.State, stamp decision.Stamp, actor *v1.Actor) decision.Outcome {
	outcome, _ := suspend(newDecider(state, stamp, actor), nil)
	return outcome
}

// ForceDelete deletes an actor in any state.
func ForceDelete(state views.State, stamp decision.Stamp, actor *v1.Actor) decision.Outcome {
	outcome, _ := remove(newDecider(state, stamp, actor), &v1.DeleteActorRequest{Force: true}) // a forced delete is never refused
	return outcome
}

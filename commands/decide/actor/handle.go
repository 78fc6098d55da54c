package actor

import (
	"time"

	"github.com/google/uuid"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/roost/roost/commands/decide/placement"
	"github.com/roost/roost/commands/decision"
	"github.com/roost/roost/projections/views"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
)

// Handle is how a roll-out changes one of its actors. Each method adds to an outcome.
type Handle struct{ s subject }

// HandleOf returns one for a decision that may change other actors too.
func HandleOf(state views.State, stamp decision.Stamp, actor *v1.Actor) Handle {
	stamp.Seed = uuid.NewSHA1(stamp.Seed, []byte(actor.GetMetadata().GetUid())) // or long names could yield one snapshot name
	return Handle{subjectOf(state, stamp, actor)}
}

// Has reports whether the actor's spec names the template.
func (h Handle) Has(template string) bool {
	return h.s.spelling(template) == h.s.actor.GetSpec().GetTemplate()
}

// Ran reports whether the actor's data is from the template.
func (h Handle) Ran(template string) bool { return h.s.spelling(template) == h.s.actor.DataTemplate() }

// Retarget changes the spec's template.
func (h Handle) Retarget(outcome decision.Outcome, template string) (decision.Outcome, error) {
	spec, metadata := proto.CloneOf(h.s.actor.GetSpec()), h.s.actor.GetMetadata()
	spec.Template = h.s.spelling(template)
	if err := h.s.checkTemplate(spec.GetTemplate()); err != nil || h.Has(template) {
		return outcome, err
	}
	return outcome.And(h.s.Ref, &v1.ActorUpdated{Labels: metadata.GetLabels(), Annotations: metadata.GetAnnotations(), Spec: spec}), nil
}

// Cycle saves and wakes the actor, whose worker must be up.
func (h Handle) Cycle(outcome decision.Outcome, deadline time.Time) decision.Outcome {
	return h.s.cycle(outcome, deadline, false)
}

// Wake has an actor that is at rest, or being reverted, wait for a slot.
func (h Handle) Wake(outcome decision.Outcome, deadline time.Time) decision.Outcome {
	return outcome.And(h.s.Ref, &v1.ActorResumeRequested{SlotDeadline: timestamppb.New(deadline)})
}

// Rest suspends the actor, if it can be.
func (h Handle) Rest(outcome decision.Outcome) decision.Outcome {
	return outcome.Then(Rest(h.s.state, h.s.Stamp, h.s.actor))
}

// Undo reverts the actor to before its upgrade. What the new program has saved stays in a pinned snapshot.
func (h Handle) Undo(outcome decision.Outcome) (decision.Outcome, error) {
	reverted, err := revert(h.s, &v1.RevertActorRequest{Upgrade: true})
	if latest := h.s.status.GetLatestSnapshot(); err == nil && !h.s.status.UpgradePending() && latest != h.s.status.GetUpgrade().GetPreviousSnapshot() {
		outcome = outcome.Then(h.s.pinForLoss(latest))
	}
	return outcome.Then(h.s.settleForks(reverted)), err
}

// Obstacle says why the actor cannot wake until someone acts, or is empty.
func (h Handle) Obstacle() string {
	if verdict := placement.Find(h.s.state, h.s.actor, h.s.status.GetForced()); verdict.Final {
		return verdict.Refusal
	}
	return ""
}

// These are for the commands of templates, which make a golden snapshot with an actor, and of tenants.

// Suspend suspends an actor that is RUNNING or PAUSED.
func Suspend(state views.State, stamp decision.Stamp, actor *v1.Actor) decision.Outcome {
	return subjectOf(state, stamp, actor).putToSleep(v1.Sleep_CAUSE_UNSPECIFIED)
}

// Rest suspends an actor in any state. One that cannot be yet is left as it is.
func Rest(state views.State, stamp decision.Stamp, actor *v1.Actor) decision.Outcome {
	outcome, _ := suspend(subjectOf(state, stamp, actor), nil)
	return outcome
}

// Discard deletes an actor in any state.
func Discard(state views.State, stamp decision.Stamp, actor *v1.Actor) decision.Outcome {
	outcome, _ := remove(subjectOf(state, stamp, actor), &v1.DeleteActorRequest{Force: true}) // only one without force is refused
	return outcome
}

func subjectOf(state views.State, stamp decision.Stamp, actor *v1.Actor) subject {
	stamp.Ref = kinds.RefOf(actor)
	return subject{Stamp: stamp, state: state, actor: actor, status: actor.GetStatus()}
}

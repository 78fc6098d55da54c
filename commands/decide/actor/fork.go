package actor

import (
	"cmp"
	"fmt"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/roost/roost/commands/decision"
	"github.com/roost/roost/commands/decision/rules"
	"github.com/roost/roost/projections/views"
	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
)

func validateFork(request *v1.ForkActorRequest, violations *apierr.Faults) {
	violations.Check("from", kinds.Actor.CheckName(request.GetFrom()))
	checkSnapshotName(request.GetSnapshot(), violations)
}

const (
	// maxPendingForks bounds the forks that wait for one actor's snapshot, since one decision serves them all.
	maxPendingForks = 200
	// forkTimeout ends the wait of a fork that nothing else has ended.
	forkTimeout = time.Hour
)

// fork makes the new actor at once. If the parent has unsaved work, the fork waits for a snapshot
// of that, which is taken without stopping the parent.
func fork(state views.State, stamp decision.Stamp, request *v1.ForkActorRequest) (decision.Outcome, error) {
	from := kinds.Actor.Ref(stamp.Ref.Tenant, request.GetFrom())
	found := state.Actor(from.Tenant, from.Name)
	if found == nil || found.GetStatus().GetState() == v1.Actor_DELETING {
		return decision.Outcome{}, from.NotFound()
	}
	parent := newDecider(state, stamp, found)
	name, err := chooseSnapshot(state, found, request.GetSnapshot())
	err = cmp.Or(
		err, rules.RequireReady(from.Tenant, state.Tenant(from.Tenant)), checkCloneable(state.TemplateOf(found)),
		parent.requireForked(),
	)
	if err != nil {
		return decision.Outcome{}, err
	}
	if state.Actor(stamp.Ref.Tenant, stamp.Ref.Name) != nil {
		return decision.Outcome{}, stamp.Ref.AlreadyExists()
	}
	if err := roomForActor(state, from.Tenant); err != nil {
		return decision.Outcome{}, err
	}
	created := &v1.ActorCreated{
		Labels: found.GetMetadata().GetLabels(), Annotations: found.GetMetadata().GetAnnotations(), Spec: proto.CloneOf(found.GetSpec()),
		Origin: &v1.ActorOrigin{Actor: from.Name, ActorUid: found.GetMetadata().GetUid()},
	}
	created.Spec.SourceTag = nil
	if request.GetSnapshot() == "" && parent.status.HasUnsavedWork() {
		return parent.forkLive(stamp.Ref, created)
	}
	created.Snapshot, created.SnapshotBytes, created.Origin.Snapshot = name, sizeOf(state, from.Tenant, name), name
	if name != "" {
		// The fork runs the snapshot's template, if that is still there.
		if template, err := parent.templateOfSnapshot(name); err == nil {
			created.Spec.Template = template
		}
	}
	return stamp.Record(created), nil
}

func (d decider) forkLive(fork kinds.Ref, created *v1.ActorCreated) (decision.Outcome, error) {
	if len(d.state.PendingForks(d.actor.GetMetadata().GetUid())) >= maxPendingForks {
		return decision.Outcome{}, apierr.New(v1.Error_RESOURCE_EXHAUSTED,
			"%d forks wait for a snapshot of %s, which is the limit; try again when they have it", maxPendingForks, d.Ref)
	}
	saving, err := requestSnapshot(d, &v1.SnapshotActorRequest{Automatic: true})
	if err != nil {
		return decision.Outcome{}, err
	}
	created.Spec.Template, created.Origin.SnapshotDeadline = d.actor.CurrentTemplate(), d.in(forkTimeout)
	return saving.And(fork, created), nil
}

// requireForked refuses a command that needs the actor's state while that has yet to come from its parent.
func (d decider) requireForked() error {
	if d.status.AwaitsParent() {
		return apierr.Precondition("%s is a fork whose snapshot is still being taken; give the fork a `wait`", d.Ref)
	}
	return nil
}

// resolveForks adds to an outcome what it means for the forks that wait for this actor's snapshot.
func (d decider) resolveForks(outcome decision.Outcome) decision.Outcome {
	if d.status.GetSaving().GetRequestTime() == nil {
		return outcome
	}
	for _, fact := range outcome.Facts {
		if fact.Ref != d.Ref {
			continue
		}
		switch e := fact.Event.(type) {
		case *v1.ActorSnapshotTaken:
			stateTime := d.status.GetSaving().GetStartTime().AsTime()
			if e.GetComplete() {
				stateTime = d.Time
			}
			return d.serveForks(outcome, e.GetSnapshot(), e.GetSnapshotBytes(), stateTime)
		case *v1.ActorSuspended:
			if e.GetSnapshot() == "" {
				latest := d.status.GetLatestSnapshot()
				return d.serveForks(outcome, latest, sizeOf(d.state, d.Ref.Tenant, latest), d.Time)
			}
			return d.serveForks(outcome, e.GetSnapshot(), e.GetSnapshotBytes(), d.Time)
		case *v1.ActorSnapshotFailed:
			return d.failForks(outcome, e.GetFailure().GetCode(), e.GetFailure().GetMessage())
		case *v1.ActorCrashed:
			return d.failForks(outcome, e.GetCode(), e.GetMessage())
		case *v1.ActorRevertStarted, *v1.ActorDeleteRequested:
			return d.failForks(outcome, v1.Error_ABORTED, "a later command dropped its unsaved state")
		}
	}
	return outcome
}

// serveForks gives a snapshot to the pending forks that were asked for no later than stateTime, the moment that it shows.
func (d decider) serveForks(outcome decision.Outcome, snapshot string, bytes uint64, stateTime time.Time) decision.Outcome {
	for _, fork := range d.state.PendingForks(d.actor.GetMetadata().GetUid()) {
		if !fork.GetMetadata().GetCreateTime().AsTime().After(stateTime) {
			outcome = outcome.And(kinds.RefOf(fork), &v1.ActorForked{Snapshot: snapshot, SnapshotBytes: bytes})
		}
	}
	return outcome
}

func (d decider) failForks(outcome decision.Outcome, code v1.Error_Code, cause string) decision.Outcome {
	for _, fork := range d.state.PendingForks(d.actor.GetMetadata().GetUid()) {
		outcome = outcome.Then(newDecider(d.state, d.Stamp, fork).failFork(code, cause))
	}
	return outcome
}

// failFork deletes a fork that has no state, so that its name is free for another try.
func (d decider) failFork(code v1.Error_Code, cause string) decision.Outcome {
	const maxCauseRunes = 400 // so that the failures of all pending forks fit one decision
	// These two codes would mislead the caller: one says to retry under the same id, and the other that a wake found no slot.
	if code == v1.Error_UNAVAILABLE || code == v1.Error_RESOURCE_EXHAUSTED {
		code = v1.Error_ABORTED
	}
	message := fmt.Sprintf("no snapshot was taken of actor %q: %.*s", d.status.GetOrigin().GetActor(), maxCauseRunes, cause)
	failed := &v1.ActorForkFailed{Failure: &v1.Error{Code: code, Message: message}}
	return d.Record(failed, &v1.ActorDeleteRequested{Attempt: d.nextAttempt()}, &v1.ActorDeleted{})
}

// forked is the goal of a fork.
func forked(object kinds.Object, _ bool) decision.Progress {
	actor, _ := object.(*v1.Actor)
	switch ref, status := kinds.RefOf(actor), actor.GetStatus(); {
	case !status.AwaitsParent():
		return finished(nil)
	case status.GetState() == v1.Actor_DELETING:
		return finished(apierr.New(v1.Error_ABORTED, "a later command deleted %s", ref))
	case status.GetFailure() != v1.Error_CODE_UNSPECIFIED && status.GetFailure() != v1.Error_RESOURCE_EXHAUSTED:
		return finished(apierr.New(status.GetFailure(), "%s was not made: %s", ref, status.GetMessage()))
	}
	return decision.Progress{}
}

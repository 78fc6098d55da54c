package views

import (
	"slices"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
)

// Actors is the fold of actors.
func Actors() Fold {
	fold := foldOf(newActor, updateActor, actorKeys)
	fold.RestState = v1.Actor_SUSPENDED.String()
	fold.CarryOver = carryOverAwakeMillis
	return fold
}

// Actor reads one actor.
func (s State) Actor(tenant, name string) *v1.Actor {
	return get[*v1.Actor](s, kinds.Actor.Ref(tenant, name))
}

// The states, and the sets of states, of the transition table.
const (
	// unchanged is where an event leads that leaves the state as it is.
	unchanged  = v1.Actor_STATE_UNSPECIFIED
	suspended  = v1.Actor_SUSPENDED
	resuming   = v1.Actor_RESUMING
	running    = v1.Actor_RUNNING
	pausing    = v1.Actor_PAUSING
	paused     = v1.Actor_PAUSED
	suspending = v1.Actor_SUSPENDING
	crashed    = v1.Actor_CRASHED
	reverting  = v1.Actor_REVERTING
	deleting   = v1.Actor_DELETING
)

var (
	atRest      = oneOf(suspended, crashed, paused)
	notDeleting = oneOf(suspended, resuming, running, pausing, paused, suspending, crashed, reverting)
	anyState    = append(oneOf(deleting), notDeleting...)
)

func oneOf(states ...v1.Actor_State) []v1.Actor_State { return states }

// actorTransitions is the life cycle of an actor. Each event has one row: the states in which it may happen, the
// state that it leads to, and the function that applies the rest of it. Any other pair of state and event is refused.
var actorTransitions = transitionTable(
	// actor_lifecycle.go
	on(oneOf(suspended, crashed, paused, pausing, suspending, reverting), unchanged, actorChange.onResumeRequested),
	on(oneOf(suspended, crashed, paused, resuming), unchanged, actorChange.onResumeAbandoned), // from RESUMING to SUSPENDED
	on(atRest, resuming, actorChange.onPlaced),
	on(oneOf(resuming), running, actorChange.onStarted),
	on(oneOf(running), unchanged, actorChange.onProbed),
	on(oneOf(running, pausing, paused), unchanged, actorChange.onPauseRequested),
	on(oneOf(running), pausing, actorChange.onPauseStarted),
	on(oneOf(pausing), paused, actorChange.onPaused),
	on(notDeleting, unchanged, actorChange.onSuspendRequested),
	on(oneOf(resuming, running, pausing, paused, crashed), suspending, actorChange.onSuspendStarted),
	on(oneOf(suspending), suspended, actorChange.onSuspended),
	on(oneOf(resuming, running, pausing, paused, suspending, suspended), crashed, actorChange.onCrashed),
	on(notDeleting, reverting, actorChange.onRevertStarted),
	on(oneOf(reverting), suspended, actorChange.onReverted),
	on(notDeleting, deleting, actorChange.onDeleteRequested),
	on(oneOf(deleting), unchanged, actorChange.onDeleted),
	on(notDeleting, unchanged, actorChange.onRestored), // to SUSPENDED, if it is on a worker

	// actor_upgrade.go
	on(anyState, unchanged, actorChange.onUpdated),
	on(notDeleting, unchanged, actorChange.onRestartRequested),

	// actor_schedule.go
	on(notDeleting, unchanged, actorChange.onHeld),
	on(notDeleting, unchanged, actorChange.onReleased),
	on(notDeleting, unchanged, actorChange.onWakeScheduled),
	on(oneOf(resuming, running), unchanged, actorChange.onWakeReached),
	on(atRest, unchanged, actorChange.onWakeDelayed),
	on(notDeleting, unchanged, actorChange.onExpiryScheduled),

	// actor_snapshots.go
	on(notDeleting, unchanged, actorChange.onSnapshotRequested),
	on(oneOf(running, paused), unchanged, actorChange.onSnapshotStarted),
	on(oneOf(running, paused), unchanged, actorChange.onSnapshotTaken),
	on(oneOf(running, paused, crashed), unchanged, actorChange.onSnapshotFailed),
	on(notDeleting, unchanged, actorChange.onSnapshotPinned),
	on(notDeleting, unchanged, actorChange.onSnapshotRemoved),
	on(oneOf(suspended), unchanged, actorChange.onForked),
	on(oneOf(suspended), unchanged, actorChange.onForkFailed),
	on(anyState, unchanged, actorChange.onSalvaged),
	on(notDeleting, unchanged, actorChange.onSalvageUploadStarted),
	on(notDeleting, unchanged, actorChange.onSalvageUploaded),
	on(notDeleting, unchanged, actorChange.onSalvageUploadFailed),

	// actor_usage.go
	on(oneOf(running), unchanged, actorChange.onUsageCounted),
	on(anyState, unchanged, actorChange.onUsageInterrupted),
)

// actorTransition is one row of the table.
type actorTransition struct {
	event kinds.EventType
	from  []v1.Actor_State
	to    v1.Actor_State
	apply func(actorChange, proto.Message)
}

// on makes the row for the event that apply takes.
func on[E proto.Message](from []v1.Actor_State, to v1.Actor_State, apply func(actorChange, E)) actorTransition {
	var none E
	return actorTransition{kinds.TypeOf(none), from, to, func(c actorChange, message proto.Message) {
		event, _ := message.(E)
		apply(c, event)
	}}
}

func transitionTable(rows ...actorTransition) map[kinds.EventType]actorTransition {
	table := map[kinds.EventType]actorTransition{}
	for _, row := range rows {
		table[row.event] = row
	}
	return table
}

// actorChange is an actor to which one event is being applied. Its status has the new state already.
type actorChange struct {
	*v1.ActorStatus
	actor *v1.Actor
	// from is the state before the event, and now is the event's time.
	from v1.Actor_State
	now  *timestamppb.Timestamp
}

func newActor(e *v1.ActorCreated) *v1.Actor {
	status := &v1.ActorStatus{
		State: suspended, Goal: suspended,
		Golden: e.GetGolden(), Origin: e.GetOrigin(), GivenSecrets: len(e.GetSpec().SecretNames()) > 0,
	}
	for _, name := range e.GetVolumes() {
		status.Volumes = append(status.Volumes, &v1.VolumeStatus{Name: name, State: v1.VolumeStatus_PENDING})
	}
	actor := &v1.Actor{Metadata: &v1.Metadata{Labels: e.GetLabels(), Annotations: e.GetAnnotations()}, Spec: e.GetSpec(), Status: status}
	c := actorChange{ActorStatus: status, actor: actor}
	c.setLatestSnapshot(e.GetSnapshot(), e.GetSnapshotBytes(), nil)
	c.normalizeUsage()
	return actor
}

// updateActor applies an event's row, and then the rules that hold after every event.
func updateActor(actor *v1.Actor, event proto.Message) effect {
	status := actor.GetStatus()
	transition, known := actorTransitions[kinds.TypeOf(event)]
	if !known || !slices.Contains(transition.from, status.GetState()) {
		return illegal
	}
	c := actorChange{ActorStatus: status, actor: actor, from: status.GetState(), now: actor.GetMetadata().GetUpdateTime()}
	attempt := status.GetAttempt()
	if transition.to != unchanged {
		c.enter(transition.to)
	}
	transition.apply(c, event)
	c.normalizeUpgrade()
	c.normalizeSaving(status.GetAttempt() != attempt)
	c.normalizeUsage()
	if _, gone := event.(*v1.ActorDeleted); gone {
		return deleted
	}
	return updated
}

// enter changes the state, and clears what described the one before. The cause of a crash stays while the crashed
// actor's data is saved, since the actor is CRASHED again after that.
func (c actorChange) enter(state v1.Actor_State) {
	c.State, c.RetryTime = state, nil
	if state != suspending || c.GetFailure() == v1.Error_CODE_UNSPECIFIED {
		c.CrashCause = v1.ActorCrashed_CAUSE_UNSPECIFIED
	}
	c.setHealth(nil)
}

// without removes names from a list, in place.
func without(all []string, unwanted ...string) []string {
	return slices.DeleteFunc(all, func(name string) bool { return slices.Contains(unwanted, name) })
}

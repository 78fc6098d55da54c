package actor

import (
	"github.com/roost/roost/commands/decision"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
)

// These are for the commands of templates, which make a golden snapshot with an actor, and of tenants.

// Suspend suspends an actor that is RUNNING or PAUSED.
func Suspend(state Reads, stamp decision.Stamp, actor *v1.Actor) decision.Outcome {
	return subjectOf(state, stamp, actor).putToSleep(v1.Sleep_CAUSE_UNSPECIFIED)
}

// Rest suspends an actor in any state. One that cannot be yet is left as it is.
func Rest(state Reads, stamp decision.Stamp, actor *v1.Actor) decision.Outcome {
	outcome, _ := suspend(subjectOf(state, stamp, actor), nil)
	return outcome
}

// Discard deletes an actor in any state.
func Discard(state Reads, stamp decision.Stamp, actor *v1.Actor) decision.Outcome {
	outcome, _ := remove(subjectOf(state, stamp, actor), &v1.DeleteActorRequest{Force: true}) // only one without force is refused
	return outcome
}

func subjectOf(state Reads, stamp decision.Stamp, actor *v1.Actor) subject {
	stamp.Ref = kinds.RefOf(actor)
	return subject{Stamp: stamp, state: state, actor: actor, status: actor.GetStatus()}
}

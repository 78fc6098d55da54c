package actor

import (
	"cmp"

	"github.com/roost/roost/commands/decision"
	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
)

// reach is the goal of being in a state, unless a failure or another command comes first.
func reach(wanted v1.Actor_State) decision.Goal {
	return func(object kinds.Object, _ bool) decision.Progress {
		actor, _ := object.(*v1.Actor)
		ref, status := kinds.RefOf(actor), actor.GetStatus()
		switch {
		case status.GetFailure() != v1.Error_CODE_UNSPECIFIED && status.GetState() != wanted:
			return finished(apierr.New(status.GetFailure(), "%s is %s: %s", ref, status.GetState(), status.GetMessage()))
		case status.GetGoal() != wanted:
			return finished(apierr.New(v1.Error_ABORTED, "a later command changed the goal of %s to %s", ref, status.GetGoal()))
		case status.WaitsForSlot():
			// The actor stops waiting when the caller does, so DEADLINE_EXCEEDED, which says that the work goes on, would be wrong.
			return decision.Progress{Err: apierr.New(v1.Error_RESOURCE_EXHAUSTED, "no slot came free for %s within the wait; it was %s",
				ref, cmp.Or(status.GetMessage(), "waiting for one"))}
		}
		// An actor with no worker has nothing under way: its suspend only cancelled a wait for a slot.
		return decision.Progress{Done: status.GetState() == wanted || status.GetWorker() == ""}
	}
}

// unlessKilled is a goal that is missed if the program had to be killed on the way, since it may not have saved all.
func unlessKilled(goal decision.Goal) decision.Goal {
	return func(object kinds.Object, deleted bool) decision.Progress {
		progress := goal(object, deleted)
		actor, _ := object.(*v1.Actor)
		if status := actor.GetStatus(); progress.Done && progress.Err == nil && status.GetKilled() {
			return finished(apierr.New(v1.Error_DATA_LOSS, "%s is %s, but %s", kinds.RefOf(actor), status.GetState(), status.GetDataLoss()))
		}
		return progress
	}
}

func finished(err error) decision.Progress { return decision.Progress{Done: true, Err: err} }

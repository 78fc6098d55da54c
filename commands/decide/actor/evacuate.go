package actor

import (
	"fmt"

	"github.com/roost/roost/commands/decide/placement"
	"github.com/roost/roost/commands/decision"
	v1 "github.com/roost/roost/proto/roost/v1"
)

// evacuate reacts to a change of the actor's worker. If that was lost, the awake time ends at its last heartbeat.
func evacuate(d decider, _ *v1.EvacuateActorRequest) (decision.Outcome, error) {
	outcome := d.leaveWorker()
	if len(outcome.Facts) > 0 {
		outcome = d.awakeUntil(d.lastHeartbeat(), outcome)
	}
	return d.abandonSalvage().Then(outcome), nil
}

// leaveWorker suspends an actor whose worker is draining, or is back with its unsaved work. If the worker is down,
// it ends whatever the worker was doing for the actor.
func (d decider) leaveWorker() decision.Outcome {
	name, state := d.status.Host(), d.status.GetState()
	worker := d.state.Worker(name).GetStatus().GetState()
	drains := worker == v1.Worker_DRAINING && d.status.CanBeDrained()
	isBack := worker.Up() && d.status.SaveAwaitsWorker()
	switch {
	case (drains || isBack) && d.staysCrashed():
		return d.Record(d.suspendStarted())
	case isBack:
		return d.putToSleep(v1.Sleep_WORKER_RETURNED)
	case drains:
		return d.putToSleep(v1.Sleep_DRAINED)
	case worker.Up() || d.status.GetWorker() == "":
		return decision.Outcome{}
	case state == v1.Actor_DELETING:
		return d.finishDelete(decision.Outcome{})
	case state == v1.Actor_REVERTING:
		return d.Record(&v1.ActorReverted{WorkerLost: true})
	case state == v1.Actor_PAUSED && d.status.GetFullySaved() && len(d.status.GetVolumes()) == 0:
		return d.putToSleep(v1.Sleep_DRAINED).And(d.Ref, &v1.ActorSuspended{})
	case state == v1.Actor_SUSPENDING && d.status.GetPendingSnapshot() == "" &&
		d.status.GetUnsavedOn() != "" && len(d.status.GetVolumes()) == 0:
		// It was saved while paused, so the worker had nothing to add.
		return d.Record(&v1.ActorSuspended{})
	case !d.status.HasUnsavedWork():
		return d.workerLost(fmt.Sprintf("worker %q went down while the actor had no unsaved work", name))
	}
	next := "the actor waits for it, unless it is resumed with `force` or the worker is deleted"
	if placement.MayDropUnsaved(d.state, d.actor, false) {
		next = "unless it is back by the next start, the actor goes on without that work"
	}
	return d.workerLost(fmt.Sprintf("worker %q is down, with the work since %s; %s", name, d.lastSave(), next))
}

// workerLost is a crash that does not count towards the back-off.
func (d decider) workerLost(message string) decision.Outcome {
	return d.Record(&v1.ActorCrashed{
		Code: v1.Error_UNAVAILABLE, Cause: v1.ActorCrashed_WORKER_LOST, Message: message, Crashes: d.status.GetCrashes(),
	})
}

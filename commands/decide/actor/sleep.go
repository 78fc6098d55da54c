package actor

import (
	"fmt"

	"github.com/roost/roost/commands/decide/placement"
	"github.com/roost/roost/commands/decision"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/syntax/names"
)

func pause(s subject, _ *v1.PauseActorRequest) (decision.Outcome, error) {
	switch state := s.status.GetState(); {
	case state == v1.Actor_RUNNING:
		return s.startPause(v1.Sleep_CAUSE_UNSPECIFIED), nil
	case state != v1.Actor_PAUSING && state != v1.Actor_PAUSED:
		return s.wrongState("only a RUNNING actor can be paused")
	case s.status.GetGoal() != v1.Actor_PAUSED:
		return s.Record(&v1.ActorPauseRequested{}), nil
	default:
		return decision.Outcome{}, nil
	}
}

func (s subject) startPause(cause v1.Sleep_Cause) decision.Outcome {
	return s.Record(&v1.ActorPauseRequested{Cause: cause}, &v1.ActorPauseStarted{Attempt: s.nextAttempt()})
}

func suspend(s subject, _ *v1.SuspendActorRequest) (decision.Outcome, error) {
	switch state := s.status.GetState(); {
	case state == v1.Actor_DELETING:
		return s.wrongState("it cannot be suspended")
	case state != v1.Actor_SUSPENDING && state != v1.Actor_REVERTING && s.ifUp(s.status.Host()) != "":
		return s.Record(&v1.ActorSuspendRequested{}, s.suspendStarted()), nil
	case s.status.GetGoal() == v1.Actor_RUNNING && s.status.GetUnsavedOn() == "", s.status.GetGoal() == v1.Actor_RUNNING && state == v1.Actor_SUSPENDING:
		return s.Record(&v1.ActorSuspendRequested{}), nil
	case state == v1.Actor_SUSPENDED || state == v1.Actor_SUSPENDING || state == v1.Actor_REVERTING:
		return decision.Outcome{}, nil
	case s.status.Host() != "":
		return s.wrongState(fmt.Sprintf("its unsaved data is on worker %q, which is down, so bring that back or revert the actor", s.status.Host()))
	default:
		// It has crashed and has nothing unsaved, so no worker has anything to do.
		return s.Record(&v1.ActorSuspendRequested{}, s.suspendStarted(), &v1.ActorSuspended{}), nil
	}
}

// putToSleep is a suspend that no caller asked for. An actor that waits to wake goes on waiting.
func (s subject) putToSleep(cause v1.Sleep_Cause) decision.Outcome {
	if s.status.GetGoal() == v1.Actor_RUNNING && s.status.GetState() != v1.Actor_RUNNING {
		return s.Record(s.suspendStarted())
	}
	return s.Record(&v1.ActorSuspendRequested{Cause: cause}, s.suspendStarted())
}

// suspendStarted names the snapshot once, so that a worker that tries again writes
// to the same place.
func (s subject) suspendStarted() *v1.ActorSuspendStarted {
	started := &v1.ActorSuspendStarted{Worker: s.status.Host(), Attempt: s.nextAttempt()}
	savedWhilePaused := s.status.GetState() == v1.Actor_PAUSED && s.status.GetFullySaved()
	if s.status.GetUnsavedOn() != "" && !savedWhilePaused {
		started.Snapshot = names.Generate(s.Ref.Name, s.Seed.String())
	}
	return started
}

// evacuate suspends an actor whose worker drains or is back with its unsaved work, and ends what one that is down was doing.
func (s subject) evacuate() decision.Outcome {
	name, state := s.status.Host(), s.status.GetState()
	worker := s.state.Worker(name).GetStatus().GetState()
	drains, isBack := worker == v1.Worker_DRAINING && s.status.CanBeDrained(), worker.Up() && s.status.SaveAwaitsWorker()
	switch {
	case (drains || isBack) && s.staysCrashed():
		return s.Record(s.suspendStarted())
	case isBack:
		return s.putToSleep(v1.Sleep_WORKER_RETURNED)
	case drains:
		return s.putToSleep(v1.Sleep_DRAINED)
	case worker.Up() || s.status.GetWorker() == "":
		return decision.Outcome{}
	case state == v1.Actor_DELETING:
		return s.finishDelete(decision.Outcome{})
	case state == v1.Actor_REVERTING:
		return s.Record(&v1.ActorReverted{WorkerLost: true})
	case state == v1.Actor_PAUSED && s.status.GetFullySaved() && len(s.status.GetVolumes()) == 0:
		return s.putToSleep(v1.Sleep_DRAINED).And(s.Ref, &v1.ActorSuspended{})
	case state == v1.Actor_SUSPENDING && s.status.GetPendingSnapshot() == "" && s.status.GetUnsavedOn() != "" && len(s.status.GetVolumes()) == 0:
		// It was saved while paused, so the worker had nothing to add.
		return s.Record(&v1.ActorSuspended{})
	case !s.status.HasUnsavedWork():
		return s.crash(v1.Error_UNAVAILABLE, v1.ActorCrashed_WORKER_LOST, fmt.Sprintf("worker %q went down while the actor had no unsaved work", name))
	}
	next := "the actor waits for it, unless it is resumed with `force` or the worker is deleted"
	if placement.MayDropUnsaved(s.state, s.actor, false) {
		next = "unless it is back by the next start, the actor goes on without that work"
	}
	return s.crash(v1.Error_UNAVAILABLE, v1.ActorCrashed_WORKER_LOST, fmt.Sprintf("worker %q is down, with the work since %s; %s", name, s.lastSave(), next))
}

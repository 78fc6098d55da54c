package actor

import (
	"fmt"

	"github.com/roost/roost/commands/decision"
	"github.com/roost/roost/proto/names"
	v1 "github.com/roost/roost/proto/roost/v1"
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
		return s.wrongState("it has no unsaved data, so resume it, revert it or delete it")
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
	if s.status.GetUnsavedOn() != "" {
		started.Snapshot = names.Generate(s.Ref.Name, s.Seed.String())
	}
	return started
}

// evacuate suspends an actor whose worker drains or is back with data that is due to be saved, and ends what one that is down was doing.
func (s subject) evacuate() decision.Outcome {
	name, state := s.status.Host(), s.status.GetState()
	switch worker := s.state.Worker(name).GetStatus().GetState(); {
	case worker == v1.Worker_DRAINING && s.status.CanBeDrained() && s.staysCrashed(), worker.Up() && s.status.SaveAwaitsWorker():
		return s.Record(s.suspendStarted())
	case worker == v1.Worker_DRAINING && s.status.CanBeDrained():
		return s.putToSleep(v1.Sleep_DRAINED)
	case worker.Up() || s.status.GetWorker() == "":
		return decision.Outcome{}
	case state == v1.Actor_DELETING:
		return s.finishDelete(decision.Outcome{})
	case state == v1.Actor_REVERTING:
		return s.Record(&v1.ActorReverted{WorkerLost: true})
	case s.status.GetUnsavedOn() == "":
		return s.crash(v1.Error_UNAVAILABLE, v1.ActorCrashed_WORKER_LOST, fmt.Sprintf("worker %q went down before the program had served", name))
	default:
		return s.crash(v1.Error_UNAVAILABLE, v1.ActorCrashed_WORKER_LOST,
			fmt.Sprintf("worker %q is down, with the work since %s; unless it is back by the next start, that work is lost", name, s.lastSave()))
	}
}

package actor

import (
	"github.com/roost/roost/commands/decision"
	"github.com/roost/roost/proto/names"
	v1 "github.com/roost/roost/proto/roost/v1"
)

func suspend(s subject, _ *v1.SuspendActorRequest) (decision.Outcome, error) {
	switch state := s.status.GetState(); {
	case state == v1.Actor_DELETING:
		return s.wrongState("it cannot be suspended")
	case state != v1.Actor_SUSPENDING && s.status.Host() != "":
		return s.startSuspend(&v1.ActorSuspendRequested{}), nil
	case s.status.GetGoal() == v1.Actor_RUNNING:
		return s.Record(&v1.ActorSuspendRequested{}), nil
	case state == v1.Actor_CRASHED:
		return s.wrongState("it has no unsaved data, so resume it or delete it")
	default:
		return decision.Outcome{}, nil
	}
}

// startSuspend names the snapshot once, so that a worker that tries again writes
// to the same place.
func (s subject) startSuspend(requested *v1.ActorSuspendRequested) decision.Outcome {
	started := &v1.ActorSuspendStarted{Worker: s.status.Host(), Attempt: s.nextAttempt()}
	if s.status.GetUnsavedOn() != "" {
		started.Snapshot = names.Generate(s.Ref.Name, s.Seed.String())
	}
	return s.Record(requested, started)
}

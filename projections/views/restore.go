package views

import (
	"google.golang.org/protobuf/proto"

	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
)

// withRestore adds the event with which a restore takes an actor off the workers of the old log.
func withRestore(fold Fold) Fold {
	life := fold.Apply
	fold.Apply = func(current kinds.Object, event proto.Message) (kinds.Object, bool, error) {
		actor, exists := current.(*v1.Actor)
		restored, isRestore := event.(*v1.ActorRestored)
		if !exists || !isRestore || actor.GetStatus().GetState() == v1.Actor_DELETING {
			return life(current, event)
		}
		restoreActor(actor, restored)
		return actor, false, nil
	}
	return fold
}

// NeedsRestore reports whether an actor's status names a worker of the old log.
func NeedsRestore(s *v1.ActorStatus) bool {
	return s.GetState() != v1.Actor_DELETING && (s.Host() != "" || len(s.GetStrandedOn()) > 0)
}

func restoreActor(actor *v1.Actor, event *v1.ActorRestored) {
	s := actor.GetStatus()
	s.StrandedOn = nil
	if s.Host() == "" {
		return
	}
	// A start under another template ends as it does with a suspend.
	noteUpgrade(actor, &v1.ActorSuspended{})
	// A backup has no volumes, and a program of the old log may still write to shared ones.
	contest(s, s.GetWorker() != "")
	release(s)
	aim(s, v1.Actor_SUSPENDED)
	s.State, s.UnsavedOn = v1.Actor_SUSPENDED, ""
	s.CrashCause, s.Crashes, s.RetryTime = v1.ActorCrashed_CAUSE_UNSPECIFIED, 0, nil
	noteHealth(s, nil)
	noteLoss(s, event.GetDataLoss())
}

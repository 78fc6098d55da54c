package actor

import (
	"time"

	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/roost/roost/commands/decision"
	"github.com/roost/roost/proto/apierr"
	v1 "github.com/roost/roost/proto/roost/v1"
)

// onTimer runs when the actor's timer fires, and takes one step that is due. Each step moves or clears the time that made it
// due, so the timer never fires for the same reason twice.
func (p Policy) onTimer(d decider, _ *v1.TendActorRequest) (decision.Outcome, error) {
	expired := d.holdKeys(func(held *v1.Hold) bool { return d.reached(held.GetUntil()) })
	switch {
	case d.status.GetState() == v1.Actor_DELETING:
	case d.reached(d.status.GetExpireTime()):
		return remove(d, &v1.DeleteActorRequest{Force: true})
	case d.reached(d.status.GetOrigin().GetSnapshotDeadline()):
		return d.failFork(v1.Error_ABORTED, "that took more than "+forkTimeout.String()), nil
	case len(expired) > 0:
		return d.Record(&v1.ActorReleased{Keys: expired, Expired: true}), nil
	case d.reached(d.status.WakeDue()) && d.status.GetState() == v1.Actor_RUNNING:
		return p.consumeWakeTime(d, decision.Outcome{}), nil
	case d.reached(d.status.WakeDue()):
		return d.wakeOnTimer(), nil
	case d.reached(d.status.SaveDue()):
		return d.startSave(), nil
	case d.reached(d.status.CountDue()):
		return p.countUsage(d), nil
	}
	return decision.Outcome{}, nil
}

// wakeOnTimer wakes the actor for a hold or its wake time. If that is refused, it logs when to try again.
func (d decider) wakeOnTimer() decision.Outcome {
	outcome, err := wake(d, &v1.ResumeActorRequest{Wait: durationpb.New(slotTimeout)})
	if err == nil {
		return outcome
	}
	retry := timestamppb.New(d.Time.Add(time.Second << min(d.status.GetWakeDelays(), maxWakeDoublings)))
	return d.Record(&v1.ActorWakeDelayed{Message: "it is due to wake, but " + apierr.From(err).GetMessage(), RetryTime: retry})
}

package rollout

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/roost/roost/commands/decide/actor"
	"github.com/roost/roost/proto/apierr"
	v1 "github.com/roost/roost/proto/roost/v1"
)

// trial is one actor of a batch.
type trial struct {
	*step
	member *v1.RolloutStatus_Member
	actor  *v1.Actor
	now    *v1.ActorStatus
	handle actor.Handle
}

// followBatch takes those out of the batch whose outcome is known.
func (s *step) followBatch() {
	s.status.Batch = slices.DeleteFunc(s.status.GetBatch(), func(member *v1.RolloutStatus_Member) (over bool) {
		found := s.state.Actor(s.operation.GetSpec().GetTenant(), member.GetName())
		if found.GetMetadata().GetUid() != member.GetUid() || found.GetStatus().GetState() == v1.Actor_DELETING {
			return true
		}
		switch t := (trial{s, member, found, found.GetStatus(), actor.HandleOf(s.state, s.Stamp, found)}); {
		case s.full():
			return false
		case !t.handle.Has(s.spec.GetTemplate()):
			return true // someone else has changed or reverted it
		case t.now.UpgradePending():
			return t.beforeStart()
		case member.GetFailure() != "":
			return t.afterCrash()
		default:
			return t.afterStart()
		}
	})
}

func (t trial) overdue() bool { return !t.Time.Before(t.member.GetDeadline().AsTime()) }

// beforeStart waits while a worker is at work: each such state ends by itself.
func (t trial) beforeStart() (over bool) {
	state, cause := t.now.GetState(), t.now.GetCrashCause()
	failed := t.now.GetFailure() != v1.Error_CODE_UNSPECIFIED
	switch {
	case state != v1.Actor_RUNNING && state != v1.Actor_PAUSED && t.now.GetWorker() != "":
		return false
	case t.stranded(t.actor) && t.status.GetSecondPass():
		t.status.Deferred++
	case t.stranded(t.actor):
		t.status.Postponed = true
		t.callOff()
	case failed && (t.overdue() || cause != v1.ActorCrashed_WORKER_LOST && cause != v1.ActorCrashed_WORKER_RESTARTED):
		t.giveUp(t.now.GetMessage())
	case t.obstacle != "" || t.status.GetCancelled():
		t.callOff()
	case t.now.WaitsForSlot() && t.handle.Obstacle() != "":
		t.giveUp(t.handle.Obstacle())
	case t.now.WaitsForSlot():
		return false
	case t.overdue():
		t.giveUp("it did not start within " + t.spec.GetSlotTimeout().AsDuration().String())
	default: // its worker or another command came between
		t.outcome = t.handle.Cycle(t.outcome, t.member.GetDeadline().AsTime())
		return false
	}
	return true
}

// callOff gives an actor its template back, unless that is gone.
func (t trial) callOff() {
	t.outcome, _ = t.handle.Retarget(t.outcome, t.actor.DataTemplate())
}

// giveUp is for an actor whose new program has served nothing.
func (t trial) giveUp(cause string) {
	var err error
	if t.now.Host() == "" {
		t.outcome, err = t.handle.Undo(t.outcome)
	} else {
		t.outcome, err = t.handle.Retarget(t.outcome, t.actor.DataTemplate())
	}
	t.conclude(cause, err, t.now.GetState() != v1.Actor_RUNNING)
}

func (t trial) conclude(cause string, notReverted error, atRest bool) {
	if notReverted != nil {
		cause += "; it was not reverted: " + apierr.From(notReverted).GetMessage()
	} else if t.member.GetAwake() && atRest && t.obstacle == "" {
		t.outcome = t.handle.Wake(t.outcome, t.slotDeadline())
	}
	t.fail(t.member.GetName(), cause)
}

func (t trial) afterStart() (over bool) {
	minReady, state := t.spec.GetMinReady().AsDuration(), t.now.GetState()
	switch {
	case minReady > 0 && t.now.GetCrashes() > 0: // not by its state, since a request or a hold may have woken it again
		if t.member.Failure = "the program crashed within minReady; its logs may say why"; t.now.GetCrashCause().OwnFault() {
			t.member.Failure = fmt.Sprintf("%.512s", cmp.Or(t.now.GetMessage(), t.member.GetFailure()))
		}
		t.outcome = t.handle.Rest(t.outcome)
		return false
	case state == v1.Actor_RUNNING && t.Time.Before(t.now.GetStartTime().AsTime().Add(minReady)):
		return false
	case !t.member.GetAwake() && (state == v1.Actor_RUNNING || state == v1.Actor_PAUSED) && !t.held(t.actor):
		t.outcome = t.handle.Rest(t.outcome)
	}
	t.status.Upgraded++
	return true
}

// afterCrash reverts only once all that the new program wrote is in a snapshot, since it may have served requests.
func (t trial) afterCrash() (over bool) {
	var err error
	switch {
	case t.now.GetUnsavedOn() == "":
		t.outcome, err = t.handle.Undo(t.outcome)
	case t.now.GetState() == v1.Actor_SUSPENDING:
		return false
	case t.stranded(t.actor) || t.now.GetCrashCause() == v1.ActorCrashed_SAVE_FAILED || t.Time.After(t.member.GetDeadline().AsTime().Add(t.spec.GetMinReady().AsDuration())):
		err = apierr.Precondition("what it has written since could not be saved")
	default:
		t.outcome = t.handle.Rest(t.outcome)
		return false
	}
	t.conclude(t.member.GetFailure(), err, true)
	return true
}

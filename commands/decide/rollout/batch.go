package rollout

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/roost/roost/commands/decide/actor"
	"github.com/roost/roost/proto/apierr"
	v1 "github.com/roost/roost/proto/roost/v1"
)

// upgrade follows the upgrade of one actor of a batch. Its methods report whether that is over.
type upgrade struct {
	*step
	member      *v1.RolloutStatus_Member
	actor       *v1.Actor
	actorStatus *v1.ActorStatus
	handle      actor.Handle
}

// followBatch advances each actor of the batch, and removes those whose upgrade is over.
func (s *step) followBatch() {
	s.status.Batch = slices.DeleteFunc(s.status.GetBatch(), func(member *v1.RolloutStatus_Member) (over bool) {
		found := s.state.Actor(s.operation.GetSpec().GetTenant(), member.GetName())
		if found.GetMetadata().GetUid() != member.GetUid() || found.GetStatus().GetState() == v1.Actor_DELETING {
			return true
		}
		switch u := (upgrade{s, member, found, found.GetStatus(), actor.HandleOf(s.state, s.Stamp, found)}); {
		case s.full():
			return false
		case !u.handle.Has(s.spec.GetTemplate()):
			return true // someone else has changed or reverted it
		case u.actorStatus.UpgradePending():
			return u.beforeStart()
		case member.GetFailure() != "":
			return u.afterCrash()
		default:
			return u.afterStart()
		}
	})
}

func (u upgrade) overdue() bool { return !u.Time.Before(u.member.GetDeadline().AsTime()) }

// beforeStart is for an actor whose new program has not started yet. It waits while a worker is at work on the actor, since
// each such state ends by itself.
func (u upgrade) beforeStart() (over bool) {
	state, cause := u.actorStatus.GetState(), u.actorStatus.GetCrashCause()
	failed := u.actorStatus.GetFailure() != v1.Error_CODE_UNSPECIFIED
	switch {
	case state != v1.Actor_RUNNING && state != v1.Actor_PAUSED && u.actorStatus.GetWorker() != "":
		return false
	case u.stranded(u.actor) && u.status.GetSecondPass():
		u.status.Deferred++
	case u.stranded(u.actor):
		u.status.Postponed = true
		u.cancel()
	case failed && (u.overdue() || cause != v1.ActorCrashed_WORKER_LOST && cause != v1.ActorCrashed_WORKER_RESTARTED):
		u.giveUp(u.actorStatus.GetMessage())
	case u.blocker != "" || u.status.GetCancelled():
		u.cancel()
	case u.actorStatus.WaitsForSlot() && u.handle.Blocker() != "":
		u.giveUp(u.handle.Blocker())
	case u.actorStatus.WaitsForSlot():
		return false
	case u.overdue():
		u.giveUp("it did not start within " + u.spec.GetSlotTimeout().AsDuration().String())
	default: // its worker or another command interrupted the upgrade
		u.outcome = u.handle.SuspendAndWake(u.outcome, u.member.GetDeadline().AsTime())
		return false
	}
	return true
}

// cancel gives the actor its old template back, unless that has been deleted.
func (u upgrade) cancel() {
	u.outcome, _ = u.handle.Retarget(u.outcome, u.actor.DataTemplate())
}

// giveUp undoes the upgrade of an actor whose new program has served no request.
func (u upgrade) giveUp(cause string) {
	var err error
	if u.actorStatus.Host() == "" {
		u.outcome, err = u.handle.Undo(u.outcome)
	} else {
		u.outcome, err = u.handle.Retarget(u.outcome, u.actor.DataTemplate())
	}
	u.recordFailure(cause, err, u.actorStatus.GetState() != v1.Actor_RUNNING)
}

// recordFailure records the actor's failure, and wakes it again if it was awake before the roll-out.
func (u upgrade) recordFailure(cause string, notReverted error, atRest bool) {
	if notReverted != nil {
		cause += "; it was not reverted: " + apierr.From(notReverted).GetMessage()
	} else if u.member.GetAwake() && atRest && u.blocker == "" {
		u.outcome = u.handle.Wake(u.outcome, u.slotDeadline())
	}
	u.fail(u.member.GetName(), cause)
}

// afterStart is for an actor whose new program has started. It must then run for minReady.
func (u upgrade) afterStart() (over bool) {
	minReady, state := u.spec.GetMinReady().AsDuration(), u.actorStatus.GetState()
	switch {
	case minReady > 0 && u.actorStatus.GetCrashes() > 0:
		// Its state would not tell, since a request or a hold may have woken it again.
		u.member.Failure = "the program crashed within minReady; its logs may say why"
		if u.actorStatus.GetCrashCause().OwnFault() {
			u.member.Failure = fmt.Sprintf("%.512s", cmp.Or(u.actorStatus.GetMessage(), u.member.GetFailure()))
		}
		u.outcome = u.handle.Suspend(u.outcome)
		return false
	case state == v1.Actor_RUNNING && u.Time.Before(u.actorStatus.GetStartTime().AsTime().Add(minReady)):
		return false
	case !u.member.GetAwake() && (state == v1.Actor_RUNNING || state == v1.Actor_PAUSED) && !u.held(u.actor):
		u.outcome = u.handle.Suspend(u.outcome)
	}
	u.status.Upgraded++
	return true
}

// afterCrash reverts an actor whose new program has crashed. It may have served requests, so all that it wrote is saved in a
// snapshot first.
func (u upgrade) afterCrash() (over bool) {
	var err error
	switch {
	case u.actorStatus.GetUnsavedOn() == "":
		u.outcome, err = u.handle.Undo(u.outcome)
	case u.actorStatus.GetState() == v1.Actor_SUSPENDING:
		return false
	case u.stranded(u.actor) || u.actorStatus.GetCrashCause() == v1.ActorCrashed_SAVE_FAILED ||
		u.Time.After(u.member.GetDeadline().AsTime().Add(u.spec.GetMinReady().AsDuration())):
		err = apierr.Precondition("what it has written since could not be saved")
	default:
		u.outcome = u.handle.Suspend(u.outcome)
		return false
	}
	u.recordFailure(u.member.GetFailure(), err, true)
	return true
}

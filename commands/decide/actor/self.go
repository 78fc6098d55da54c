package actor

import (
	"strings"

	"github.com/roost/roost/commands/decision"
	"github.com/roost/roost/proto/apierr"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/syntax/names"
)

func (p Policy) validateWish(request *v1.SelfRequest, faults *apierr.Faults) {
	switch {
	case request.GetHold() != nil:
		p.checkHold(request.GetHold().GetFor(), request.GetHold().GetKey(), faults)
	case request.GetWake() != nil:
		p.checkWake("", request.GetWake(), faults)
	case request.GetRelease().GetKey() != "":
		faults.Check("key", names.Check(request.GetRelease().GetKey()))
	}
}

// grant decides what a program asks for its own actor.
func grant(s subject, request *v1.SelfRequest) (decision.Outcome, error) {
	if request.GetUid() != s.actor.GetMetadata().GetUid() || !s.status.RunsOn(request.GetWorker()) {
		return decision.Outcome{}, apierr.New(v1.Error_PERMISSION_DENIED, "this program is no longer that of %s", s.Ref)
	}
	switch wish := request.GetWish().(type) {
	case *v1.SelfRequest_Hold:
		if s.status.GetGoal() != v1.Actor_RUNNING && s.status.GetSleepCause() == v1.Sleep_CAUSE_UNSPECIFIED {
			return s.wrongState("a caller has put it to sleep, which a hold does not undo; set a wake time")
		}
		return s.takeHold(ownKey(wish.Hold.GetKey()), wish.Hold.GetFor().AsDuration())
	case *v1.SelfRequest_Release:
		key := wish.Release.GetKey()
		return s.releaseIf(func(held *v1.Hold) bool { return held.Own() && (key == "" || held.GetKey() == ownKey(key)) }), nil
	case *v1.SelfRequest_Wake:
		return schedule(s, &v1.ScheduleActorRequest{Wake: wish.Wake})
	case *v1.SelfRequest_Suspend:
		return s.suspendSelf()
	default:
		return decision.Outcome{}, apierr.Invalid("wish", "is required")
	}
}

func ownKey(key string) string { return strings.TrimSuffix(v1.OwnHoldKey+"."+key, ".") }

func (s subject) suspendSelf() (decision.Outcome, error) {
	released := s.releaseIf((*v1.Hold).Own)
	switch others := s.holdKeys(func(held *v1.Hold) bool { return !held.Own() }); {
	case len(others) > 0:
		return s.wrongState("a caller holds it awake, with the key " + apierr.Quote(others[0]))
	case s.status.GetState() == v1.Actor_RESUMING:
		// To call the start off would drop what the program has written.
		return decision.Outcome{}, apierr.New(v1.Error_UNAVAILABLE, "%s can suspend itself only once it is ready; listen on $HOST:$PORT first", s.Ref)
	case s.status.GetState() == v1.Actor_RUNNING:
		return released.Then(s.putToSleep(v1.Sleep_SELF)), nil
	}
	return released, nil
}

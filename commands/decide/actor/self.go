package actor

import (
	"strings"

	"github.com/roost/roost/commands/decision"
	"github.com/roost/roost/proto/apierr"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/syntax/names"
)

func (p Policy) validateSelfRequest(request *v1.SelfRequest, violations *apierr.Faults) {
	switch {
	case request.GetHold() != nil:
		p.checkHold(request.GetHold().GetFor(), request.GetHold().GetKey(), violations)
	case request.GetWake() != nil:
		p.checkWake("", request.GetWake(), violations)
	case request.GetRelease().GetKey() != "":
		violations.Check("key", names.Check(request.GetRelease().GetKey()))
	}
}

// selfRequest decides what a program asks for its own actor.
func (p Policy) selfRequest(d decider, request *v1.SelfRequest) (decision.Outcome, error) {
	if request.GetUid() != d.actor.GetMetadata().GetUid() || !d.status.RunsOn(request.GetWorker()) {
		return decision.Outcome{}, apierr.New(v1.Error_PERMISSION_DENIED, "this program is no longer that of %s", d.Ref)
	}
	switch wish := request.GetWish().(type) {
	case *v1.SelfRequest_Hold:
		if d.status.GetGoal() != v1.Actor_RUNNING && d.status.GetSleepCause() == v1.Sleep_CAUSE_UNSPECIFIED {
			return d.wrongState("a caller has put it to sleep, which a hold does not undo; set a wake time")
		}
		return d.takeHold(ownKey(wish.Hold.GetKey()), wish.Hold.GetFor().AsDuration())
	case *v1.SelfRequest_Release:
		key := wish.Release.GetKey()
		return d.releaseIf(func(held *v1.Hold) bool { return held.Own() && (key == "" || held.GetKey() == ownKey(key)) }), nil
	case *v1.SelfRequest_Wake:
		return p.schedule(d, &v1.ScheduleActorRequest{Wake: wish.Wake})
	case *v1.SelfRequest_Suspend:
		return d.suspendSelf()
	default:
		return decision.Outcome{}, apierr.Invalid("wish", "is required")
	}
}

func ownKey(key string) string { return strings.TrimSuffix(v1.OwnHoldKey+"."+key, ".") }

func (d decider) suspendSelf() (decision.Outcome, error) {
	released := d.releaseIf((*v1.Hold).Own)
	switch others := d.holdKeys(func(held *v1.Hold) bool { return !held.Own() }); {
	case len(others) > 0:
		return d.wrongState("a caller holds it awake, with the key " + apierr.Quote(others[0]))
	case d.status.GetState() == v1.Actor_RESUMING:
		// To cancel the start would drop what the program has written.
		return decision.Outcome{}, apierr.New(v1.Error_UNAVAILABLE,
			"%s can suspend itself only once it is ready; listen on $HOST:$PORT first", d.Ref)
	case d.status.GetState() == v1.Actor_RUNNING:
		return released.Then(d.putToSleep(v1.Sleep_SELF)), nil
	}
	return released, nil
}

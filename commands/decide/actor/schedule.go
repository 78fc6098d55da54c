package actor

import (
	"cmp"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/roost/roost/commands/decision"
	"github.com/roost/roost/commands/decision/rules"
	"github.com/roost/roost/proto/apierr"
	v1 "github.com/roost/roost/proto/roost/v1"
)

const (
	// maxScheduleAhead bounds a wake time and a time to live.
	maxScheduleAhead = 10 * 365 * 24 * time.Hour
	defaultWakeHold  = 10 * time.Second
	wakeHoldKey      = v1.OwnHoldKey + ".wake"
	// A scheduled wake that is refused is tried again after a second. The delay doubles up to maxWakeDoublings times.
	maxWakeDoublings = 8
)

func (p Policy) validateSchedule(request *v1.ScheduleActorRequest, violations *apierr.Faults) {
	switch {
	case request.GetWake() != nil:
		p.checkWake("wake.", request.GetWake(), violations)
	case request.GetTtl() == nil && !request.GetNoTtl():
		violations.Add("wake", "is required unless ttl or noTtl is given")
	}
	checkTTL(request.GetTtl(), violations)
	if request.GetTtl() != nil && request.GetNoTtl() {
		violations.Add("noTtl", "cannot be given with ttl")
	}
}

func checkTTL(ttl *durationpb.Duration, violations *apierr.Faults) {
	rules.CheckDuration("ttl", ttl, time.Second, maxScheduleAhead, violations)
}

func (p Policy) checkWake(prefix string, wake *v1.WakeTime, violations *apierr.Faults) {
	given := 0
	for _, has := range []bool{wake.GetAt() != nil, wake.GetAfter() != nil, wake.GetNever()} {
		if has {
			given++
		}
	}
	if given != 1 {
		violations.Add(prefix+"at", "exactly one of at, after and never is required")
	}
	if wake.GetAt() != nil && !wake.GetAt().IsValid() {
		violations.Add(prefix+"at", "is not a time")
	}
	rules.CheckDuration(prefix+"after", wake.GetAfter(), 0, maxScheduleAhead, violations)
	rules.CheckDuration(prefix+"hold", wake.GetHold(), time.Millisecond, p.maxHold(), violations)
}

func (p Policy) schedule(d decider, request *v1.ScheduleActorRequest) (outcome decision.Outcome, err error) {
	err = d.requireOrdinary("scheduled")
	if err == nil && request.GetWake() != nil {
		outcome, err = p.scheduleWake(d, request.GetWake())
	}
	if request.GetNoTtl() && d.status.GetExpireTime() != nil {
		outcome = outcome.And(d.Ref, &v1.ActorExpiryScheduled{})
	}
	return withTTL(outcome, d.Stamp, request.GetTtl()), err
}

func withTTL(outcome decision.Outcome, stamp decision.Stamp, ttl *durationpb.Duration) decision.Outcome {
	if ttl == nil {
		return outcome
	}
	return outcome.And(stamp.Ref, &v1.ActorExpiryScheduled{Time: decider{Stamp: stamp}.in(ttl.AsDuration())})
}

// scheduleWake sets or clears the wake time. A time that has passed means now.
func (p Policy) scheduleWake(d decider, wake *v1.WakeTime) (outcome decision.Outcome, _ error) {
	after := wake.GetAfter().AsDuration()
	if wake.GetAt() != nil {
		after = max(0, d.Skew.Until(d.Time, wake.GetAt().AsTime()))
	}
	if after > maxScheduleAhead {
		return outcome, apierr.New(v1.Error_INVALID_ARGUMENT, "the wake time %s is more than 10 years away",
			wake.GetAt().AsTime().Format(time.RFC3339))
	}
	// A program may set its next wake time as it starts. It must still get the hold of the one that woke it.
	if state := d.status.GetState(); state == v1.Actor_RESUMING || state == v1.Actor_RUNNING {
		outcome = p.consumeWakeTime(d, outcome)
	}
	switch {
	case !wake.GetNever():
		return outcome.And(d.Ref, &v1.ActorWakeScheduled{Time: d.in(after), Hold: wake.GetHold()}), nil
	case d.status.GetWakeTime() != nil:
		return outcome.And(d.Ref, &v1.ActorWakeScheduled{}), nil
	}
	return outcome, nil
}

// consumeWakeTime is for an actor that is awake. If its wake time has come, that is replaced by a short hold.
func (p Policy) consumeWakeTime(d decider, outcome decision.Outcome) decision.Outcome {
	if !d.reached(d.status.GetWakeTime()) {
		return outcome
	}
	duration := cmp.Or(d.status.GetWakeHold().AsDuration(), min(defaultWakeHold, p.maxHold()))
	return outcome.And(d.Ref, &v1.ActorWakeReached{Hold: &v1.Hold{Key: wakeHoldKey, Until: d.in(duration)}})
}

package actor

import (
	"cmp"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/roost/roost/commands/decision"
	"github.com/roost/roost/commands/decision/rules"
	"github.com/roost/roost/proto/apierr"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/syntax/names"
)

const (
	// DefaultMaxHold is Policy.MaxHold, if that is 0.
	DefaultMaxHold = time.Hour
	// maxHolds bounds a program's own holds, and separately those of callers.
	maxHolds        = 16
	operatorHoldKey = "operator"
	// slotTimeout is how long one wake for a hold or a wake time waits for a slot. Another follows.
	slotTimeout = 5 * time.Minute
)

func (p Policy) maxHold() time.Duration { return cmp.Or(p.MaxHold, DefaultMaxHold) }

func (p Policy) checkHold(duration *durationpb.Duration, key string, violations *apierr.Faults) {
	if duration == nil {
		violations.Add("for", `is required: how long the hold lasts, such as "10m"`)
	}
	rules.CheckDuration("for", duration, time.Millisecond, p.maxHold(), violations)
	if key != "" {
		violations.Check("key", names.Check(key))
	}
}

func (p Policy) validateHold(request *v1.HoldActorRequest, violations *apierr.Faults) {
	p.checkHold(request.GetFor(), request.GetKey(), violations)
	if request.GetKey() == v1.OwnHoldKey {
		violations.Add("key", "%q is kept for the actor's own program", v1.OwnHoldKey)
	}
}

func validateRelease(request *v1.ReleaseActorRequest, violations *apierr.Faults) {
	if request.GetKey() != "" {
		violations.Check("key", names.CheckDotted(request.GetKey()))
	}
}

func hold(d decider, request *v1.HoldActorRequest) (decision.Outcome, error) {
	return d.takeHold(cmp.Or(request.GetKey(), operatorHoldKey), request.GetFor().AsDuration())
}

// takeHold keeps the actor awake for a time, and wakes it if it sleeps. It is refused where a resume would be.
func (d decider) takeHold(key string, duration time.Duration) (decision.Outcome, error) {
	if err := d.requireOrdinary("held"); err != nil {
		return decision.Outcome{}, err
	}
	taken := &v1.Hold{Key: key, Until: d.in(duration)}
	others := d.holdKeys(func(held *v1.Hold) bool { return held.Own() == taken.Own() && held.GetKey() != key })
	if len(others) >= maxHolds {
		return decision.Outcome{}, apierr.New(v1.Error_RESOURCE_EXHAUSTED,
			"%s has %d such holds, which is the limit; release one, or use its key again", d.Ref, len(others))
	}
	outcome, err := resume(d, &v1.ResumeActorRequest{Wait: durationpb.New(min(duration, slotTimeout))})
	if err != nil {
		return decision.Outcome{}, err
	}
	return d.Record(&v1.ActorHeld{Hold: taken}).Then(outcome), nil
}

func release(d decider, request *v1.ReleaseActorRequest) (decision.Outcome, error) {
	return d.releaseIf(func(held *v1.Hold) bool { return request.GetKey() == "" || held.GetKey() == request.GetKey() }), nil
}

func (d decider) releaseIf(ends func(*v1.Hold) bool) decision.Outcome {
	if keys := d.holdKeys(ends); len(keys) > 0 && d.status.GetState() != v1.Actor_DELETING {
		return d.Record(&v1.ActorReleased{Keys: keys})
	}
	return decision.Outcome{}
}

func (d decider) holdKeys(match func(*v1.Hold) bool) (keys []string) {
	for _, held := range d.status.GetHolds() {
		if match(held) {
			keys = append(keys, held.GetKey())
		}
	}
	return keys
}

// releasingHolds wraps a caller's command that puts an actor to sleep. It also ends the actor's holds, which would wake it again.
func releasingHolds[R any](decide func(decider, R) (decision.Outcome, error)) func(decider, R) (decision.Outcome, error) {
	return func(d decider, request R) (decision.Outcome, error) {
		outcome, err := decide(d, request)
		if suspension, _ := any(request).(*v1.SuspendActorRequest); err != nil || suspension.GetKeepHolds() {
			return outcome, err
		}
		return d.releaseIf(func(*v1.Hold) bool { return true }).Then(outcome), nil
	}
}

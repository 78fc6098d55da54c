package actor

import (
	"cmp"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/roost/roost/commands/decision"
	"github.com/roost/roost/commands/decision/rules"
	"github.com/roost/roost/proto/apierr"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/syntax/names"
)

const (
	// DefaultMaxHold is Policy.MaxHold, if that is 0.
	DefaultMaxHold = time.Hour
	// maxHolds is for a program's own, and for those of callers, each.
	maxHolds        = 16
	operatorHoldKey = "operator"
	// slotPatience is how long one wake for a hold or a wake time waits for a slot. Another follows.
	slotPatience = 5 * time.Minute
)

func (p Policy) maxHold() time.Duration { return cmp.Or(p.MaxHold, DefaultMaxHold) }

func (p Policy) checkHold(duration *durationpb.Duration, key string, faults *apierr.Faults) {
	if duration == nil {
		faults.Add("for", `is required: how long the hold lasts, such as "10m"`)
	}
	rules.CheckDuration("for", duration, time.Millisecond, p.maxHold(), faults)
	if key != "" {
		faults.Check("key", names.Check(key))
	}
}

func (p Policy) validateHold(request *v1.HoldActorRequest, faults *apierr.Faults) {
	if p.checkHold(request.GetFor(), request.GetKey(), faults); request.GetKey() == v1.OwnHoldKey {
		faults.Add("key", "%q is kept for the actor's own program", v1.OwnHoldKey)
	}
}

func validateRelease(request *v1.ReleaseActorRequest, faults *apierr.Faults) {
	if request.GetKey() != "" {
		faults.Check("key", names.CheckDotted(request.GetKey()))
	}
}

func hold(s subject, request *v1.HoldActorRequest) (decision.Outcome, error) {
	return s.takeHold(cmp.Or(request.GetKey(), operatorHoldKey), request.GetFor().AsDuration())
}

// takeHold is refused where a resume would be.
func (s subject) takeHold(key string, duration time.Duration) (decision.Outcome, error) {
	if err := s.requireOrdinary("held"); err != nil {
		return decision.Outcome{}, err
	}
	taken := &v1.Hold{Key: key, Until: s.in(duration)}
	if others := s.holdKeys(func(held *v1.Hold) bool { return held.Own() == taken.Own() && held.GetKey() != key }); len(others) >= maxHolds {
		return decision.Outcome{}, apierr.New(v1.Error_RESOURCE_EXHAUSTED, "%s has %d such holds, which is the limit; release one, or use its key again", s.Ref, len(others))
	}
	outcome, err := resume(s, &v1.ResumeActorRequest{Wait: durationpb.New(min(duration, slotPatience))})
	if err != nil {
		return decision.Outcome{}, err
	}
	return s.Record(&v1.ActorHeld{Hold: taken}).Then(outcome), nil
}

func release(s subject, request *v1.ReleaseActorRequest) (decision.Outcome, error) {
	return s.releaseIf(func(held *v1.Hold) bool { return request.GetKey() == "" || held.GetKey() == request.GetKey() }), nil
}

func (s subject) releaseIf(ends func(*v1.Hold) bool) decision.Outcome {
	if keys := s.holdKeys(ends); len(keys) > 0 && s.status.GetState() != v1.Actor_DELETING {
		return s.Record(&v1.ActorReleased{Keys: keys})
	}
	return decision.Outcome{}
}

func (s subject) holdKeys(match func(*v1.Hold) bool) (keys []string) {
	for _, held := range s.status.GetHolds() {
		if match(held) {
			keys = append(keys, held.GetKey())
		}
	}
	return keys
}

// overHolds is for a caller's command that puts an actor to sleep. It ends the holds, which would wake it again.
func overHolds[R any](decide func(subject, R) (decision.Outcome, error)) func(subject, R) (decision.Outcome, error) {
	return func(s subject, request R) (decision.Outcome, error) {
		outcome, err := decide(s, request)
		if suspension, _ := any(request).(*v1.SuspendActorRequest); err != nil || suspension.GetKeepHolds() {
			return outcome, err
		}
		return s.releaseIf(func(*v1.Hold) bool { return true }).Then(outcome), nil
	}
}

// keptAwake reports whether the actor must not sleep for idleness. Its worker may not have heard yet.
func (s subject) keptAwake() bool {
	return s.status.GetState() == v1.Actor_RUNNING && (len(s.status.GetHolds()) > 0 || s.status.IsSaving())
}

func (s subject) requireOrdinary(participle string) (err error) {
	if s.status.GetState() == v1.Actor_DELETING {
		_, err = s.wrongState("it cannot be " + participle)
	} else if s.status.GetGolden() {
		err = apierr.Precondition("%s only makes its template's golden snapshot; it cannot be %s", s.Ref, participle)
	}
	return err
}

func (s subject) in(duration time.Duration) *timestamppb.Timestamp {
	return timestamppb.New(s.Time.Add(duration).Truncate(time.Microsecond))
}

func (s subject) reached(due *timestamppb.Timestamp) bool {
	return due != nil && !due.AsTime().After(s.Time)
}

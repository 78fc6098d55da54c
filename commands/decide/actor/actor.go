// Package actor decides the commands of actors. A caller's command sets the actor's one goal. Its worker then reports,
// attempt by attempt, how far it got. The states and events are in the transition table in projections/views/actor.go.
//
//	create.go, fork.go, update.go, delete.go   the actor itself
//	wake.go                                    a wake or a resume; package placement chooses the worker
//	suspend.go                                 a pause or a suspend
//	report.go, crash.go, evacuate.go           what a worker reports, and what happens when it drains or is lost
//	snapshot.go, retention.go, salvage.go      snapshots without a suspend, and which ones are kept
//	revert.go, upgrade.go                      going back to a snapshot; restarts and new templates
//	hold.go, schedule.go, self.go, timer.go    holds, wake times and expiry, and the timer that acts on them
//	usage.go                                   awake time
//	handle.go                                  what the decisions of other kinds may do to an actor
package actor

import (
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/roost/roost/commands/decision"
	"github.com/roost/roost/projections/views"
	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/subjects"
)

// Policy is the server's settings for actors. Each function that depends on them has a Policy as its receiver or as a
// parameter.
type Policy struct {
	// KeepSnapshots is how many of an actor's newest snapshots are kept beside the pinned ones, at least 1.
	KeepSnapshots int
	// CrashBackoff is how long no request wakes an actor after its second crash in a row.
	CrashBackoff time.Duration
	// MaxHold bounds one hold.
	MaxHold time.Duration
	// UsageInterval is how often the time of an actor that stays awake is counted. 0 means never.
	UsageInterval time.Duration
}

// Verbs returns the commands of actors.
func Verbs(p Policy) []decision.Verb {
	running, suspended := reach(v1.Actor_RUNNING), reach(v1.Actor_SUSPENDED)
	return []decision.Verb{
		decision.Rules[*v1.CreateActorRequest]{Validate: validateCreate, Decide: create}.Named(subjects.Create),
		decision.Rules[*v1.ForkActorRequest]{Validate: validateFork, Decide: fork, Goal: forked}.Named(subjects.Fork),
		decision.Rules[*v1.UpdateActorRequest]{Validate: validateUpdate, Decide: existing(update)}.Named(subjects.Update),
		decision.Rules[*v1.ResumeActorRequest]{Decide: existing(resume), Goal: running}.Named(subjects.Resume),
		decision.Rules[*v1.RestartActorRequest]{Decide: existing(restart), Goal: unlessKilled(running)}.Named(subjects.Restart),
		decision.Rules[*v1.PauseActorRequest]{Decide: existing(releasingHolds(pause)), Goal: reach(v1.Actor_PAUSED)}.Named(subjects.Pause),
		decision.Rules[*v1.SuspendActorRequest]{
			Decide: existing(releasingHolds(suspend)),
			Goal:   unlessKilled(suspended),
		}.Named(subjects.Suspend),
		decision.Rules[*v1.RevertActorRequest]{
			Validate: validateRevert,
			Decide:   existing(releasingHolds(p.revert)),
			Goal:     suspended,
		}.Named(subjects.Revert),
		decision.Rules[*v1.DeleteActorRequest]{Decide: existing(remove), Goal: decision.Gone}.Named(subjects.Delete),
		decision.Rules[*v1.HoldActorRequest]{Validate: p.validateHold, Decide: existing(hold), Goal: running}.Named(subjects.Hold),
		decision.Rules[*v1.ReleaseActorRequest]{Validate: validateRelease, Decide: existing(release)}.Named(subjects.Release),
		decision.Rules[*v1.ScheduleActorRequest]{Validate: p.validateSchedule, Decide: existing(p.schedule)}.Named(subjects.Schedule),
		decision.Rules[*v1.SnapshotActorRequest]{Decide: existing(requestSnapshot), Goal: saved}.Named(subjects.Snapshot),
		decision.Rules[*v1.SalvageActorRequest]{Decide: existing(salvage), Goal: salvaged}.Named(subjects.Salvage),

		decision.Rules[*v1.ResumeActorRequest]{Internal: true, Decide: existing(wake), Goal: running}.Named(subjects.Wake),
		decision.Rules[*v1.PlaceActorRequest]{Internal: true, Decide: existing(placeWaiting)}.Named(subjects.Place),
		decision.Rules[*v1.EvacuateActorRequest]{Internal: true, Decide: existing(evacuate)}.Named(subjects.Evacuate),
		decision.Rules[*v1.ReportActorRequest]{Internal: true, Decide: existing(p.report)}.Named(subjects.Report),
		decision.Rules[*v1.SelfRequest]{
			Internal: true,
			Validate: p.validateSelfRequest,
			Decide:   existing(p.selfRequest),
		}.Named(subjects.Self),
		decision.Rules[*v1.TendActorRequest]{Internal: true, Decide: existing(p.onTimer)}.Named(subjects.Tend),
	}
}

// decider is what one decision on an actor works with. Its stamp names the actor.
type decider struct {
	decision.Stamp
	state  views.State
	actor  *v1.Actor
	status *v1.ActorStatus
}

func newDecider(state views.State, stamp decision.Stamp, actor *v1.Actor) decider {
	stamp.Ref = kinds.RefOf(actor)
	return decider{Stamp: stamp, state: state, actor: actor, status: actor.GetStatus()}
}

// existing wraps a decision that needs its actor to exist. It adds what the outcome means for the actor's pending forks.
func existing[R any](decide func(decider, R) (decision.Outcome, error)) func(views.State, decision.Stamp, R) (decision.Outcome, error) {
	return func(state views.State, stamp decision.Stamp, request R) (decision.Outcome, error) {
		actor := state.Actor(stamp.Ref.Tenant, stamp.Ref.Name)
		if actor == nil {
			return decision.Outcome{}, stamp.Ref.NotFound()
		}
		d := newDecider(state, stamp, actor)
		outcome, err := decide(d, request)
		return d.resolveForks(outcome), err
	}
}

// nextAttempt numbers the next piece of work for a worker. It is also above every attempt from before a restore.
func (d decider) nextAttempt() uint64 { return max(d.status.GetAttempt(), d.RestoreFence) + 1 }

// ifUp returns the worker's name if it can be given work, and otherwise "".
func (d decider) ifUp(worker string) string {
	if worker == "" || !d.state.Worker(worker).GetStatus().GetState().Up() {
		return ""
	}
	return worker
}

func (d decider) wrongState(advice string) (decision.Outcome, error) {
	return decision.Outcome{}, apierr.Precondition("%s is %s; %s", d.Ref, d.status.GetState(), advice)
}

// requireOrdinary refuses an actor that is being deleted, or that only makes a golden snapshot.
func (d decider) requireOrdinary(participle string) error {
	switch {
	case d.status.GetState() == v1.Actor_DELETING:
		_, err := d.wrongState("it cannot be " + participle)
		return err
	case d.status.GetGolden():
		return apierr.Precondition("%s only makes its template's golden snapshot; it cannot be %s", d.Ref, participle)
	}
	return nil
}

func (d decider) in(duration time.Duration) *timestamppb.Timestamp {
	return timestamppb.New(d.Time.Add(duration).Truncate(time.Microsecond))
}

func (d decider) reached(due *timestamppb.Timestamp) bool {
	return due != nil && !due.AsTime().After(d.Time)
}

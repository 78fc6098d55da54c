// Package actor decides the commands of actors. A caller's command sets the
// actor's one goal; workers then report, by attempt, how far they got.
package actor

import (
	"github.com/roost/roost/commands/decision"
	"github.com/roost/roost/commands/internal/rules"
	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/subjects"
)

// Reads is the state that these decisions need.
type Reads interface {
	Tenant(name string) *v1.Tenant
	Template(tenant, name string) *v1.Template
	Actor(tenant, name string) *v1.Actor
	ActiveWorkers() []*v1.Worker
	UsedSlots(worker string) int
}

// Policy is the server's settings for actors.
type Policy struct {
	// KeepSnapshots is how many of an actor's newest snapshots are kept, at least 1.
	KeepSnapshots int
}

const maxSelectorLabels = 10

// Verbs returns the commands of actors.
func Verbs[S Reads](policy Policy) []decision.Verb[S] {
	return []decision.Verb[S]{
		decision.Rules[S, *v1.CreateActorRequest]{Validate: validateCreate, Decide: create[S]}.Named(subjects.Create),
		decision.Rules[S, *v1.ResumeActorRequest]{Decide: existing[S](resume), Goal: reach(v1.Actor_RUNNING)}.Named(subjects.Resume),
		decision.Rules[S, *v1.SuspendActorRequest]{Decide: existing[S](suspend), Goal: reach(v1.Actor_SUSPENDED)}.Named(subjects.Suspend),
		decision.Rules[S, *v1.DeleteActorRequest]{Decide: existing[S](remove), Goal: decision.Gone}.Named(subjects.Delete),
		decision.Rules[S, *v1.PlaceActorRequest]{Internal: true, Decide: existing[S](placeWaiting)}.Named(subjects.Place),
		decision.Rules[S, *v1.ReportActorRequest]{Internal: true, Decide: existing[S](policy.report)}.Named(subjects.Report),
	}
}

// subject is the actor that a command names, with all that is known around it.
type subject struct {
	decision.Stamp
	state  Reads
	actor  *v1.Actor
	status *v1.ActorStatus
}

// existing makes a decision of one that needs its actor to exist.
func existing[S Reads, R any](decide func(subject, R) (decision.Outcome, error)) func(S, decision.Stamp, R) (decision.Outcome, error) {
	return func(state S, stamp decision.Stamp, request R) (decision.Outcome, error) {
		actor := state.Actor(stamp.Ref.Tenant, stamp.Ref.Name)
		if actor == nil {
			return decision.Outcome{}, stamp.Ref.NotFound()
		}
		return decide(subject{Stamp: stamp, state: state, actor: actor, status: actor.GetStatus()}, request)
	}
}

func (s subject) nextAttempt() uint64 { return s.status.GetAttempt() + 1 }

func (s subject) wrongState(advice string) (decision.Outcome, error) {
	return decision.Outcome{}, apierr.New(v1.Error_FAILED_PRECONDITION, "%s is %s; %s", s.Ref, s.status.GetState(), advice)
}

func validateCreate(request *v1.CreateActorRequest, faults *apierr.Faults) {
	spec := request.GetSpec()
	faults.Check("spec.template", kinds.Template.CheckName(spec.GetTemplate()))
	rules.CheckLabels("spec.workerSelector.matchLabels", spec.GetWorkerSelector().GetMatchLabels(), maxSelectorLabels, faults)
}

func create[S Reads](state S, stamp decision.Stamp, request *v1.CreateActorRequest) (decision.Outcome, error) {
	ref, template := stamp.Ref, request.GetSpec().GetTemplate()
	if err := rules.RequireReady(ref.Tenant, state.Tenant(ref.Tenant)); err != nil {
		return decision.Outcome{}, err
	}
	if state.Template(ref.Tenant, template) == nil {
		return decision.Outcome{}, apierr.New(v1.Error_FAILED_PRECONDITION, "%s does not exist; create it first", kinds.Template.Ref(ref.Tenant, template))
	}
	if state.Actor(ref.Tenant, ref.Name) != nil {
		return decision.Outcome{}, ref.AlreadyExists()
	}
	metadata := request.GetMetadata()
	return stamp.Record(&v1.ActorCreated{Labels: metadata.GetLabels(), Annotations: metadata.GetAnnotations(), Spec: request.GetSpec()}), nil
}

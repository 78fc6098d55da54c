// Package application decides the commands of applications. They only observe: no
// decision here has an event for anything but the application itself.
package application

import (
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/roost/roost/commands/decide/placement"
	"github.com/roost/roost/commands/decision"
	"github.com/roost/roost/commands/decision/rules"
	"github.com/roost/roost/projections/views"
	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/subjects"
)

// maxApplications of one tenant also bounds how many one event can concern.
const maxApplications = 1000

// WakeCheck is how applications tell whether a sleeping actor can wake.
func WakeCheck(state views.State, actor *v1.Actor) (obstacle string, final bool) {
	return placement.Blocker(state, actor)
}

// Verbs returns the commands of applications.
func Verbs() []decision.Verb {
	return []decision.Verb{
		decision.Rules[*v1.CreateApplicationRequest]{Validate: validateCreate, Decide: create, Goal: readyGoal}.Named(subjects.Create),
		decision.Rules[*v1.UpdateApplicationRequest]{Validate: validateUpdate, Decide: existing(update), Goal: readyGoal}.Named(subjects.Update),
		decision.Rules[*v1.DeleteApplicationRequest]{Decide: existing(remove), Goal: decision.Gone}.Named(subjects.Delete),
		decision.Rules[*v1.ReconcileApplicationRequest]{Internal: true, Decide: existing(reconcile)}.Named(subjects.Reconcile),
	}
}

// subject is the application that a command names, with all that is known around it.
type subject struct {
	decision.Stamp
	state views.State
	app   *v1.Application
}

func existing[R any](decide func(subject, R) (decision.Outcome, error)) func(views.State, decision.Stamp, R) (decision.Outcome, error) {
	return func(state views.State, stamp decision.Stamp, request R) (decision.Outcome, error) {
		if app := state.Application(stamp.Ref.Tenant, stamp.Ref.Name); app != nil {
			return decide(subject{Stamp: stamp, state: state, app: app}, request)
		}
		return decision.Outcome{}, stamp.Ref.NotFound()
	}
}

func (s subject) deleting() bool { return s.app.GetStatus().GetDeleting() }

func create(state views.State, stamp decision.Stamp, request *v1.CreateApplicationRequest) (decision.Outcome, error) {
	ref, metadata, spec := stamp.Ref, request.GetMetadata(), request.GetSpec()
	switch err := rules.RequireReady(ref.Tenant, state.Tenant(ref.Tenant)); {
	case err != nil:
		return decision.Outcome{}, err
	case state.Application(ref.Tenant, ref.Name) != nil:
		return decision.Outcome{}, ref.AlreadyExists()
	case state.CountInTenant(ref.Tenant, kinds.Application) >= maxApplications:
		return decision.Outcome{}, apierr.New(v1.Error_RESOURCE_EXHAUSTED, "%s has %d applications, which is the limit; delete one first",
			kinds.Tenant.Ref("", ref.Tenant), maxApplications)
	}
	created := &v1.ApplicationCreated{
		Labels: metadata.GetLabels(), Annotations: metadata.GetAnnotations(), Spec: spec, Time: timestamppb.New(stamp.Time),
	}
	return stamp.Record(created), refuseCycle(state, ref, metadata.GetLabels(), spec)
}

func remove(s subject, _ *v1.DeleteApplicationRequest) (decision.Outcome, error) {
	if s.deleting() {
		return decision.Outcome{}, nil
	}
	return s.Record(&v1.ApplicationDeleteRequested{Time: timestamppb.New(s.Time)}), nil
}

func reconcile(s subject, _ *v1.ReconcileApplicationRequest) (decision.Outcome, error) {
	return Refresh(s.state, s.Stamp), nil
}

// Refresh takes the next step of an application's scan or, after the scan, logs its status if that has changed.
// The writer calls it in the commit that marks the application dirty, so that no read finds it READY beside a failed component.
func Refresh(state views.State, stamp decision.Stamp) decision.Outcome {
	s := subject{Stamp: stamp, state: state, app: state.Application(stamp.Ref.Tenant, stamp.Ref.Name)}
	if s.app == nil {
		return decision.Outcome{}
	}
	if s.app.GetStatus().GetSurvey() != nil {
		step := s.scan()
		if s.deleting() && step.GetNext() == nil {
			return s.Record(step, &v1.ApplicationDeleted{})
		}
		return s.Record(step)
	}
	if status := state.Evaluator(WakeCheck).ChangedStatus(s.app); status != nil {
		return s.Record(&v1.ApplicationObserved{Status: status, Time: timestamppb.New(s.Time)})
	}
	return decision.Outcome{}
}

func readyGoal(object kinds.Object, _ bool) decision.Progress {
	app, _ := object.(*v1.Application)
	switch status := app.GetStatus(); {
	case status.GetDeleting():
		return decision.Progress{Done: true, Err: apierr.New(v1.Error_ABORTED, "a later command deleted %s", kinds.RefOf(app))}
	case status.GetState() == v1.Application_READY:
		return decision.Progress{Done: true}
	case status.GetState() == v1.Application_PROGRESSING:
		err := apierr.New(v1.Error_DEADLINE_EXCEEDED, "%s is still PROGRESSING: %s", kinds.RefOf(app), status.GetMessage())
		return decision.Progress{Err: err}
	default:
		err := apierr.Precondition("%s is %s: %s", kinds.RefOf(app), status.GetState(), status.GetMessage())
		return decision.Progress{Done: true, Err: err}
	}
}

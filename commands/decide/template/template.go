// Package template decides the commands of templates. A template cannot be changed. One with a sandbox is prepared before
// its actors can start; see prepare.go.
package template

import (
	"github.com/roost/roost/commands/decide/actor"
	"github.com/roost/roost/commands/decide/snapshot"
	"github.com/roost/roost/commands/decision"
	"github.com/roost/roost/commands/decision/rules"
	"github.com/roost/roost/projections/views"
	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/subjects"
)

// Verbs returns the commands of templates.
func Verbs() []decision.Verb {
	return []decision.Verb{
		decision.Rules[*v1.CreateTemplateRequest]{Validate: validateCreate, Decide: create, Goal: prepared}.Named(subjects.Create),
		decision.Rules[*v1.PrepareTemplateRequest]{Decide: prepare, Goal: prepared}.Named(subjects.Prepare),
		decision.Rules[*v1.ReconcileTemplateRequest]{Internal: true, Decide: reconcile}.Named(subjects.Reconcile),
		decision.Rules[*v1.DeleteTemplateRequest]{Decide: remove}.Named(subjects.Delete),
	}
}

func create(state views.State, stamp decision.Stamp, request *v1.CreateTemplateRequest) (decision.Outcome, error) {
	ref := stamp.Ref
	if err := rules.RequireReady(ref.Tenant, state.Tenant(ref.Tenant)); err != nil {
		return decision.Outcome{}, err
	}
	if state.Template(ref.Tenant, ref.Name) != nil {
		return decision.Outcome{}, ref.AlreadyExists()
	}
	if err := actor.CheckMaxima(state, ref.Tenant, request.GetSpec()); err != nil {
		return decision.Outcome{}, err
	}
	metadata := request.GetMetadata()
	outcome, err := withCode(state, stamp, &v1.TemplateCreated{
		Labels:      metadata.GetLabels(),
		Annotations: metadata.GetAnnotations(),
		Spec:        request.GetSpec(),
	})
	if request.GetSpec().GetExecutable().MaySandbox() {
		outcome = startPreparation(state, stamp, outcome, request.GetSpec())
	}
	return outcome, err
}

func remove(state views.State, stamp decision.Stamp, request *v1.DeleteTemplateRequest) (decision.Outcome, error) {
	ref := stamp.Ref
	template := state.Template(ref.Tenant, ref.Name)
	if template == nil {
		return decision.Outcome{}, ref.NotFound()
	}
	if users := state.TemplateUsers(ref.Tenant, ref.Name); users > 0 {
		return decision.Outcome{}, apierr.Precondition("%s is in use by %s, which must be deleted first", ref, kinds.Actor.Counted(users))
	}
	if upgraded := state.RevertibleActors(ref.Tenant, ref.Name); upgraded > 0 && !request.GetForce() {
		return decision.Outcome{}, apierr.Precondition(
			"%s is what %s had before an upgrade, and could be reverted to; `force` gives that up", ref, kinds.Actor.Counted(upgraded))
	}
	var outcome decision.Outcome
	if template.GetStatus().GetState() == v1.Template_PREPARING {
		p := preparationOf(state, stamp, template)
		outcome = p.withoutActor().And(kinds.RefOf(p.operation), &v1.OperationFailed{Message: "the template was deleted"})
	}
	outcome = outcome.And(ref, &v1.TemplateDeleted{})
	if template.GetStatus().GetBundle() != "" {
		outcome = snapshot.Release(state, outcome, ref.Tenant, template.GetStatus().GetBundle())
	}
	return releaseGolden(state, outcome, template), nil
}

func releaseGolden(state views.State, outcome decision.Outcome, template *v1.Template) decision.Outcome {
	if golden := template.GetStatus().GetGoldenSnapshot(); golden != "" {
		return snapshot.Release(state, outcome, template.GetMetadata().GetTenant(), golden)
	}
	return outcome
}

// withCode records a new template. If it has code, the template keeps the bundle from here on, in place of the upload's
// timer.
func withCode(state views.State, stamp decision.Stamp, created *v1.TemplateCreated) (decision.Outcome, error) {
	code := created.GetSpec().GetCode()
	if code == nil {
		return stamp.Record(created), nil
	}
	bundle := state.Bundle(stamp.Ref.Tenant, code.GetDigest())
	if bundle == nil {
		return decision.Outcome{}, apierr.Precondition("%s has no bundle %s; upload it first",
			kinds.Tenant.Ref("", stamp.Ref.Tenant), code.GetDigest())
	}
	created.Bundle = bundle.GetMetadata().GetName()
	if bundle.GetStatus().GetKeepUntil() == nil {
		return stamp.Record(created), nil
	}
	return stamp.Record(created).And(kinds.RefOf(bundle), &v1.BundleKept{}), nil
}

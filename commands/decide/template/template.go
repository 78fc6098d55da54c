// Package template decides the commands of templates.
package template

import (
	"time"

	"github.com/roost/roost/commands/decide/actor"
	"github.com/roost/roost/commands/decide/snapshot"
	"github.com/roost/roost/commands/decision"
	"github.com/roost/roost/commands/decision/rules"
	"github.com/roost/roost/projections/views"
	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/codec"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/subjects"
)

const (
	maxEnv  = 32
	maxIdle = 365 * 24 * time.Hour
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

func validateCreate(request *v1.CreateTemplateRequest, faults *apierr.Faults) {
	spec := request.GetSpec()
	const envPath = "spec.executable.env"
	env := spec.GetExecutable().GetEnv()
	if len(env) > maxEnv {
		faults.Add(envPath, "has %d entries; the limit is %d", len(env), maxEnv)
	}
	rules.CheckRecipe("spec.executable", spec.GetExecutable(), faults)
	for i, variable := range env {
		if name := variable.GetName(); name == "HOST" || name == "PORT" {
			faults.Add(codec.FieldPath(codec.IndexPath(envPath, i), "name"), "%s is reserved: Roost sets HOST and PORT for an actor", apierr.Quote(name))
		}
	}
	rules.CheckDuration("spec.startTimeout", spec.GetStartTimeout(), time.Second, time.Hour, faults)
	rules.CheckDuration("spec.idle.pauseAfter", spec.GetIdle().GetPauseAfter(), time.Millisecond, maxIdle, faults)
	rules.CheckDuration("spec.idle.suspendAfter", spec.GetIdle().GetSuspendAfter(), time.Millisecond, maxIdle, faults)
	rules.CheckWorkerSelector("spec.workerSelector", spec.GetWorkerSelector(), faults)
	if spec.GetExecutable().GetWorkerSelector() != nil {
		faults.Add("spec.executable.workerSelector", "belongs in spec.workerSelector")
	}
	if spec.GetExecutable().GetSandbox().GetLimits() != nil {
		faults.Add("spec.executable.sandbox.limits", "belongs in spec.resources.limits")
	}
	rules.CheckLimits("spec.resources.limits", spec.GetResources().GetLimits(), spec.GetExecutable(), faults)
	rules.CheckVolumes("spec.volumes", spec.GetVolumes(), faults)
	checkSnapshots(spec, faults)
	checkCode(spec, faults)
	checkUpkeep(spec, faults)
}

func checkSnapshots(spec *v1.TemplateSpec, faults *apierr.Faults) {
	policy := spec.GetSnapshots()
	if policy != nil && spec.GetExecutable().GetExecutionType() != v1.ExecutableSpec_SANDBOX {
		faults.Add("spec.snapshots", "needs spec.executable.executionType SANDBOX; no other type can save memory")
	}
	if policy.GetOnPause() == v1.SnapshotSpec_DATA && policy.GetOnSuspend() == v1.SnapshotSpec_FULL {
		faults.Add("spec.snapshots.onSuspend", "cannot be FULL while onPause is DATA, since a paused actor has no memory left to save")
	}
	if policy.GetGolden() && policy.GetNoGolden() {
		faults.Add("spec.snapshots.golden", "cannot be given with noGolden")
	}
	rules.CheckDuration("spec.snapshots.warmUp", policy.GetWarmUp(), 0, time.Hour, faults)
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
	outcome, err := withCode(state, stamp, &v1.TemplateCreated{Labels: metadata.GetLabels(), Annotations: metadata.GetAnnotations(), Spec: request.GetSpec()})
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
	if heirs := state.TemplateHeirs(ref.Tenant, ref.Name); heirs > 0 && !request.GetForce() {
		return decision.Outcome{}, apierr.Precondition("%s is what %s had before an upgrade, and could be reverted to; `force` gives that up", ref, kinds.Actor.Counted(heirs))
	}
	var outcome decision.Outcome
	if template.GetStatus().GetState() == v1.Template_PREPARING {
		p := preparationOf(state, stamp, template)
		outcome = p.withoutActor().And(kinds.RefOf(p.operation), &v1.OperationFailed{Message: "the template was deleted"})
	}
	if outcome = outcome.And(ref, &v1.TemplateDeleted{}); template.GetStatus().GetBundle() != "" {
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

// Package template decides the commands of templates.
package template

import (
	"time"

	"github.com/roost/roost/commands/decision"
	"github.com/roost/roost/commands/internal/rules"
	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/codec"
	"github.com/roost/roost/proto/kinds"
	"github.com/roost/roost/proto/quantity"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/subjects"
)

// Reads is the state that these decisions need.
type Reads interface {
	Tenant(name string) *v1.Tenant
	Template(tenant, name string) *v1.Template
	TemplateUsers(tenant, name string) int
}

const (
	maxEnv  = 32
	maxIdle = 365 * 24 * time.Hour
)

// Verbs returns the commands of templates.
func Verbs[S Reads]() []decision.Verb[S] {
	return []decision.Verb[S]{
		decision.Rules[S, *v1.CreateTemplateRequest]{Validate: validateCreate, Decide: create[S]}.Named(subjects.Create),
		decision.Rules[S, *v1.DeleteTemplateRequest]{Decide: remove[S]}.Named(subjects.Delete),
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
	_, err := quantity.MilliCPU(spec.GetResources().GetLimits().GetCpu())
	faults.Check("spec.resources.limits.cpu", err)
	_, err = quantity.Bytes(spec.GetResources().GetLimits().GetMemory())
	faults.Check("spec.resources.limits.memory", err)
	rules.CheckVolumes("spec.volumes", spec.GetVolumes(), faults)
}

func create[S Reads](state S, stamp decision.Stamp, request *v1.CreateTemplateRequest) (decision.Outcome, error) {
	ref := stamp.Ref
	if err := rules.RequireReady(ref.Tenant, state.Tenant(ref.Tenant)); err != nil {
		return decision.Outcome{}, err
	}
	if state.Template(ref.Tenant, ref.Name) != nil {
		return decision.Outcome{}, ref.AlreadyExists()
	}
	metadata := request.GetMetadata()
	return stamp.Record(&v1.TemplateCreated{Labels: metadata.GetLabels(), Annotations: metadata.GetAnnotations(), Spec: request.GetSpec()}), nil
}

func remove[S Reads](state S, stamp decision.Stamp, _ *v1.DeleteTemplateRequest) (decision.Outcome, error) {
	ref := stamp.Ref
	if state.Template(ref.Tenant, ref.Name) == nil {
		return decision.Outcome{}, ref.NotFound()
	}
	if users := state.TemplateUsers(ref.Tenant, ref.Name); users > 0 {
		return decision.Outcome{}, apierr.New(v1.Error_FAILED_PRECONDITION, "%s is in use by %s, which must be deleted first", ref, kinds.Actor.Counted(users))
	}
	return stamp.Record(&v1.TemplateDeleted{}), nil
}

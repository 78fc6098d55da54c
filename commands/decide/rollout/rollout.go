// Package rollout decides the operation that moves actors to another template. All that it knows
// is in the operation: a cursor over the tenant's actors, the batch that is under way, and counts.
package rollout

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/roost/roost/commands/decide/actor"
	"github.com/roost/roost/commands/decision"
	"github.com/roost/roost/commands/decision/rules"
	"github.com/roost/roost/projections/views"
	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/subjects"
	"github.com/roost/roost/proto/syntax/names"
	"github.com/roost/roost/proto/syntax/selector"
)

const (
	defaultBatch       = 10
	defaultSlotTimeout = 10 * time.Minute
	maxBatch           = 100
	maxFailures        = 100
	maxPerTenant       = 8
	// maxFactBytes leaves room in one decision for the operation's own event.
	maxFactBytes = 128 << 10
)

// ActorVerb returns the command that starts a roll-out.
func ActorVerb() decision.Verb {
	return decision.Rules[*v1.UpgradeActorsRequest]{Validate: validate, Decide: start}.Named(subjects.Upgrade)
}

// OperationVerbs adds roll-outs to the commands of other operations.
func OperationVerbs(verbs []decision.Verb) []decision.Verb {
	verbs = slices.Clone(verbs)
	for i, verb := range verbs {
		verbs[i].Decide = func(state views.State, stamp decision.Stamp, request proto.Message) (decision.Outcome, error) {
			if operation := state.Operation(stamp.Ref.Name); operation.GetSpec().GetRollout() != nil {
				return steer(state, stamp, operation, verb.Name)
			}
			return verb.Decide(state, stamp, request)
		}
	}
	return append(verbs, decision.Rules[*v1.ReconcileRolloutRequest]{Internal: true, Decide: reconcile}.Named(subjects.Reconcile))
}

func validate(request *v1.UpgradeActorsRequest, faults *apierr.Faults) {
	labels, err := selector.Parse(request.GetLabelSelector())
	if faults.Check("labelSelector", err); err == nil && labels.Empty() != request.GetAll() {
		faults.Add("labelSelector", "or `all` is required, and not both")
	}
	actor.CheckTemplateName("template", request.GetTemplate(), faults)
	if request.GetBatchSize() > maxBatch {
		faults.Add("batchSize", "must be at most %d", maxBatch)
	}
	if request.GetMaxFailures() > maxFailures {
		faults.Add("maxFailures", "must be at most %d", maxFailures)
	}
	rules.CheckDuration("minReady", request.GetMinReady(), 0, time.Hour, faults)
	rules.CheckDuration("slotTimeout", request.GetSlotTimeout(), time.Millisecond, time.Hour, faults)
}

func start(state views.State, stamp decision.Stamp, request *v1.UpgradeActorsRequest) (decision.Outcome, error) {
	tenant := stamp.Ref.Tenant
	template, err := actor.FindTemplate(state, tenant, request.GetTemplate())
	spec := &v1.OperationSpec{
		Action: v1.OperationSpec_UPGRADE_ACTORS, Tenant: tenant, TenantUid: state.Tenant(tenant).GetMetadata().GetUid(),
		Rollout: &v1.RolloutSpec{
			LabelSelector: request.GetLabelSelector(), Template: request.GetTemplate(), TemplateUid: template.GetMetadata().GetUid(),
			BatchSize: cmp.Or(request.GetBatchSize(), defaultBatch), MaxFailures: request.GetMaxFailures(),
			ByTenant: stamp.ByTenant, MinReady: request.GetMinReady(), SlotTimeout: cmp.Or(request.GetSlotTimeout(), durationpb.New(defaultSlotTimeout)),
		},
	}
	if err = cmp.Or(rules.RequireReady(tenant, state.Tenant(tenant)), err, mayRun(state, spec)); err != nil {
		return decision.Outcome{}, err
	}
	ref := kinds.Operation.Ref("", names.Generate("upgrade-"+strings.ReplaceAll(template.GetMetadata().GetName(), ".", "-"), stamp.Seed.String()))
	outcome := rules.StartOperation(state, ref, spec)
	outcome.Shown = []decision.Shown{{Field: "operation", Ref: ref}}
	return outcome, nil
}

func mayRun(state views.State, spec *v1.OperationSpec) error {
	if state.RolloutsIn(spec.GetTenant()) >= maxPerTenant {
		return apierr.New(v1.Error_RESOURCE_EXHAUSTED, "%s has %d roll-outs running, which is the limit", kinds.Tenant.Ref("", spec.GetTenant()), maxPerTenant)
	}
	return obstacle(state, spec)
}

// obstacle says why no actor could start on the template now.
func obstacle(state views.State, spec *v1.OperationSpec) error {
	tenant := state.Tenant(spec.GetTenant())
	template, err := actor.FindTemplate(state, spec.GetTenant(), spec.GetRollout().GetTemplate())
	switch {
	case tenant.GetMetadata().GetUid() != spec.GetTenantUid():
		return apierr.Precondition("its tenant has been deleted")
	case err != nil || template.GetMetadata().GetUid() != spec.GetRollout().GetTemplateUid():
		return apierr.Precondition("template %q has been deleted", spec.GetRollout().GetTemplate())
	case template.Unpinned():
		return apierr.Precondition("the image of %s is not pinned", kinds.RefOf(template))
	}
	return cmp.Or(rules.RequireReady(spec.GetTenant(), tenant), rules.RoomForSnapshots(state, tenant, 1))
}

// steer cancels or retries. A cancel lets the batch end, so that no actor is left on code that has failed.
func steer(state views.State, stamp decision.Stamp, operation *v1.Operation, verb subjects.Verb) (decision.Outcome, error) {
	switch now := operation.GetStatus().GetState(); {
	case verb == subjects.Cancel && now == v1.Operation_RUNNING:
		s := stepOf(state, stamp, operation)
		s.status.Cancelled = true
		return s.record(), nil
	case verb == subjects.Cancel && now == v1.Operation_CANCELLED, verb == subjects.Retry && now == v1.Operation_RUNNING:
		return decision.Outcome{}, nil
	case verb == subjects.Retry && now.Retriable():
		spec := proto.CloneOf(operation.GetSpec())
		spec.Rollout.ByTenant = stamp.ByTenant
		return stamp.Record(&v1.OperationRetried{Spec: spec}), mayRun(state, spec)
	default:
		return decision.Outcome{}, apierr.Precondition("%s has %s already", stamp.Ref, now)
	}
}

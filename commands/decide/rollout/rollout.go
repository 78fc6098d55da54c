// Package rollout decides the operation that moves actors to another template, a batch at a time. All its state is in the
// operation: a cursor over the tenant's actors, the batch that is under way, and counts.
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

// OperationVerbs wraps the commands of operations, so that a roll-out is cancelled and retried by the rules of this package.
func OperationVerbs(verbs []decision.Verb) []decision.Verb {
	verbs = slices.Clone(verbs)
	for i, verb := range verbs {
		verbs[i].Decide = func(state views.State, stamp decision.Stamp, request proto.Message) (decision.Outcome, error) {
			if operation := state.Operation(stamp.Ref.Name); operation.GetSpec().GetRollout() != nil {
				return cancelOrRetry(state, stamp, operation, verb.Name)
			}
			return verb.Decide(state, stamp, request)
		}
	}
	return append(verbs, decision.Rules[*v1.ReconcileRolloutRequest]{Internal: true, Decide: reconcile}.Named(subjects.Reconcile))
}

func validate(request *v1.UpgradeActorsRequest, violations *apierr.Faults) {
	labels, err := selector.Parse(request.GetLabelSelector())
	violations.Check("labelSelector", err)
	if err == nil && labels.Empty() != request.GetAll() {
		violations.Add("labelSelector", "or `all` is required, and not both")
	}
	actor.CheckTemplateName("template", request.GetTemplate(), violations)
	if request.GetBatchSize() > maxBatch {
		violations.Add("batchSize", "must be at most %d", maxBatch)
	}
	if request.GetMaxFailures() > maxFailures {
		violations.Add("maxFailures", "must be at most %d", maxFailures)
	}
	rules.CheckDuration("minReady", request.GetMinReady(), 0, time.Hour, violations)
	rules.CheckDuration("slotTimeout", request.GetSlotTimeout(), time.Millisecond, time.Hour, violations)
}

func start(state views.State, stamp decision.Stamp, request *v1.UpgradeActorsRequest) (decision.Outcome, error) {
	tenant := stamp.Ref.Tenant
	template, err := actor.FindTemplate(state, tenant, request.GetTemplate())
	spec := &v1.OperationSpec{
		Action: v1.OperationSpec_UPGRADE_ACTORS, Tenant: tenant, TenantUid: state.Tenant(tenant).GetMetadata().GetUid(),
		Rollout: &v1.RolloutSpec{
			LabelSelector: request.GetLabelSelector(), Template: request.GetTemplate(), TemplateUid: template.GetMetadata().GetUid(),
			BatchSize: cmp.Or(request.GetBatchSize(), defaultBatch), MaxFailures: request.GetMaxFailures(),
			ByTenant: stamp.ByTenant, MinReady: request.GetMinReady(),
			SlotTimeout: cmp.Or(request.GetSlotTimeout(), durationpb.New(defaultSlotTimeout)),
		},
	}
	err = cmp.Or(rules.RequireReady(tenant, state.Tenant(tenant)), err, mayRun(state, spec))
	if err != nil {
		return decision.Outcome{}, err
	}
	stem := "upgrade-" + strings.ReplaceAll(template.GetMetadata().GetName(), ".", "-")
	ref := kinds.Operation.Ref("", names.Generate(stem, stamp.Seed.String()))
	outcome := rules.StartOperation(state, ref, spec)
	outcome.Shown = []decision.Shown{{Field: "operation", Ref: ref}}
	return outcome, nil
}

func mayRun(state views.State, spec *v1.OperationSpec) error {
	if state.RolloutsIn(spec.GetTenant()) >= maxPerTenant {
		return apierr.New(v1.Error_RESOURCE_EXHAUSTED, "%s has %d roll-outs running, which is the limit",
			kinds.Tenant.Ref("", spec.GetTenant()), maxPerTenant)
	}
	return blocker(state, spec)
}

// blocker returns why no actor could start on the roll-out's template now, or nil.
func blocker(state views.State, spec *v1.OperationSpec) error {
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

// cancelOrRetry decides a cancel or a retry. A cancel lets the current batch finish, so that no actor is left on code that has
// failed.
func cancelOrRetry(state views.State, stamp decision.Stamp, operation *v1.Operation, verb subjects.Verb) (decision.Outcome, error) {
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

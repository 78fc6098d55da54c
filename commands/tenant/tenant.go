// Package tenant decides the commands of tenants and of the operations that
// provision them.
package tenant

import (
	"cmp"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/roost/roost/commands/decision"
	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/kinds"
	"github.com/roost/roost/proto/names"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/subjects"
)

// Reads is the state that these decisions need.
type Reads interface {
	Tenant(name string) *v1.Tenant
	Operation(name string) *v1.Operation
	Held(tenant string, kind kinds.Kind) int
}

// Policy is the server's settings for tenants.
type Policy struct {
	// Provisioners are the names that a spec may use. The first is the default.
	Provisioners []string
	// OperationTimeout is how long failed attempts are retried.
	OperationTimeout time.Duration
}

// Verbs returns the commands of tenants.
func Verbs[S Reads](policy Policy) []decision.Verb[S] {
	return []decision.Verb[S]{
		decision.Rules[S, *v1.CreateTenantRequest]{
			Validate: policy.validateCreate,
			Decide: func(state S, stamp decision.Stamp, request *v1.CreateTenantRequest) (decision.Outcome, error) {
				return policy.create(state, stamp, request)
			},
			Goal: provisioned,
		}.Named(subjects.Create),
		decision.Rules[S, *v1.DeleteTenantRequest]{
			Decide: func(state S, stamp decision.Stamp, _ *v1.DeleteTenantRequest) (decision.Outcome, error) {
				return policy.remove(state, stamp)
			},
			Goal: removed,
		}.Named(subjects.Delete),
	}
}

func (p Policy) validateCreate(request *v1.CreateTenantRequest, faults *apierr.Faults) {
	if name := request.GetSpec().GetProvisioner(); name != "" && !slices.Contains(p.Provisioners, name) {
		faults.Add("spec.provisioner", "unknown provisioner %s; %s", apierr.Quote(name), apierr.Suggest(name, p.Provisioners))
	}
}

func (p Policy) create(state Reads, stamp decision.Stamp, request *v1.CreateTenantRequest) (decision.Outcome, error) {
	if state.Tenant(stamp.Ref.Name) != nil {
		return decision.Outcome{}, stamp.Ref.AlreadyExists()
	}
	spec := cmp.Or(request.GetSpec(), &v1.TenantSpec{})
	operation, started := p.operation(stamp, "create", v1.OperationSpec_CREATE_TENANT, stamp.UID(stamp.Ref), spec)
	return stamp.Record(&v1.TenantCreated{
		Labels: request.GetMetadata().GetLabels(), Annotations: request.GetMetadata().GetAnnotations(),
		Spec: spec, Operation: operation.Name,
	}).And(operation, started), nil
}

func (p Policy) remove(state Reads, stamp decision.Stamp) (decision.Outcome, error) {
	tenant := state.Tenant(stamp.Ref.Name)
	switch current := tenant.GetStatus().GetState(); {
	case tenant == nil:
		return decision.Outcome{}, stamp.Ref.NotFound()
	case stamp.Ref.Name == names.DefaultTenant && current != v1.Tenant_FAILED:
		return decision.Outcome{}, apierr.New(v1.Error_FAILED_PRECONDITION, "%s cannot be deleted", stamp.Ref)
	case current == v1.Tenant_DELETING:
		return decision.Outcome{}, nil
	case current == v1.Tenant_PROVISIONING:
		return decision.Outcome{}, apierr.New(v1.Error_FAILED_PRECONDITION,
			"%s is PROVISIONING; wait for operation %q to end", stamp.Ref, tenant.GetStatus().GetOperation())
	}
	for _, kind := range []kinds.Kind{kinds.Actor, kinds.Template, kinds.ReplicaSet, kinds.Executable, kinds.Tag} {
		if count := state.Held(stamp.Ref.Name, kind); count > 0 {
			return decision.Outcome{}, apierr.New(v1.Error_FAILED_PRECONDITION, "%s still has %s; delete what it holds first", stamp.Ref, kind.Counted(count))
		}
	}
	if state.Held(stamp.Ref.Name, kinds.Snapshot) > 0 {
		return decision.Outcome{}, apierr.New(v1.Error_FAILED_PRECONDITION, "a snapshot of %s is still being copied for another tenant's clone; try again soon", stamp.Ref)
	}
	operation, started := p.operation(stamp, "delete", v1.OperationSpec_DELETE_TENANT, tenant.GetMetadata().GetUid(), tenant.GetSpec())
	return stamp.Record(&v1.TenantDeleteRequested{Operation: operation.Name}).And(operation, started), nil
}

func (p Policy) operation(stamp decision.Stamp, stem string, action v1.OperationSpec_Action, uid string, spec *v1.TenantSpec) (kinds.Ref, *v1.OperationStarted) {
	ref := kinds.Operation.Ref("", names.Generate(stem+"-"+stamp.Ref.Name, stamp.Seed.String()))
	return ref, &v1.OperationStarted{Spec: &v1.OperationSpec{
		Action: action, Tenant: stamp.Ref.Name, TenantUid: uid,
		Provisioner: cmp.Or(spec.GetProvisioner(), p.Provisioners[0]),
		Deadline:    timestamppb.New(stamp.Time.Add(p.OperationTimeout)),
	}}
}

func provisioned(object kinds.Object, _ bool) decision.Progress {
	tenant, _ := object.(*v1.Tenant)
	return decision.Progress{Settled: tenant.GetStatus().GetState() != v1.Tenant_PROVISIONING, Err: failure(tenant)}
}

func removed(object kinds.Object, deleted bool) decision.Progress {
	tenant, _ := object.(*v1.Tenant)
	err := failure(tenant)
	return decision.Progress{Settled: deleted || err != nil, Err: err}
}

func failure(tenant *v1.Tenant) error {
	if tenant.GetStatus().GetState() != v1.Tenant_FAILED {
		return nil
	}
	return apierr.New(v1.Error_FAILED_PRECONDITION, "%s FAILED: %s", kinds.RefOf(tenant), tenant.GetStatus().GetMessage())
}

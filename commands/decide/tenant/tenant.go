// Package tenant decides the commands of tenants and of the operations that
// provision them. A tenant has at most one running operation, its newest.
package tenant

import (
	"cmp"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/roost/roost/commands/decision"
	"github.com/roost/roost/projections/views"
	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/subjects"
)

// Backend is what a provisioner talks to.
type Backend int

// The backends.
const (
	Local Backend = iota
	YDB
	Postgres
)

// Policy is the server's settings for tenants.
type Policy struct {
	// Provisioners are those that a spec may name beside the local one.
	Provisioners map[string]Backend
	// OperationTimeout is how long an operation may take.
	OperationTimeout time.Duration
	// UnitBytes is how much a storage unit of a local tenant holds.
	UnitBytes uint64
	// Boskos is the tenant of the Boskos door and config, if the server has either.
	Boskos string
}

// Verbs returns the commands of tenants.
func Verbs(p Policy, eraser Eraser) []decision.Verb {
	return []decision.Verb{
		decision.Rules[*v1.CreateTenantRequest]{
			Validate: func(request *v1.CreateTenantRequest, faults *apierr.Faults) { p.checkSpec(request.GetSpec(), faults) },
			Decide: func(state views.State, stamp decision.Stamp, request *v1.CreateTenantRequest) (decision.Outcome, error) {
				return subject{Stamp: stamp, policy: p, state: state}.create(request)
			},
			Goal: settled,
		}.Named(subjects.Create),
		decision.Rules[*v1.UpdateTenantRequest]{Validate: validateUpdate, Decide: existing(p, update), Goal: settled}.Named(subjects.Update),
		decision.Rules[*v1.DeleteTenantRequest]{Decide: existing(p, remove), Goal: removed}.Named(subjects.Delete),
		decision.Rules[*v1.ReconcileTenantRequest]{Internal: true, Decide: existing(p, reconcile)}.Named(subjects.Reconcile),
		decision.Rules[*v1.EraseTenantRequest]{Internal: true, Decide: erase(eraser)}.Named(subjects.Erase),
		decision.Rules[*v1.MeterTenantRequest]{Internal: true, Decide: existing(p, meter)}.Named(subjects.Meter),
	}
}

// subject is a tenant, with all that is known around it. Its stamp names the tenant.
type subject struct {
	decision.Stamp
	policy Policy
	state  views.State
	// These are nil before the create.
	tenant *v1.Tenant
	status *v1.TenantStatus
}

func subjectOf(policy Policy, state views.State, stamp decision.Stamp, name string) subject {
	tenant := state.Tenant(name)
	stamp.Ref = kinds.Tenant.Ref("", name)
	return subject{Stamp: stamp, policy: policy, state: state, tenant: tenant, status: tenant.GetStatus()}
}

func existing[R any](policy Policy, decide func(subject, R) (decision.Outcome, error)) func(views.State, decision.Stamp, R) (decision.Outcome, error) {
	return func(state views.State, stamp decision.Stamp, request R) (decision.Outcome, error) {
		if s := subjectOf(policy, state, stamp, stamp.Ref.Name); s.tenant != nil {
			return decide(s, request)
		}
		return decision.Outcome{}, stamp.Ref.NotFound()
	}
}

func (s subject) now() *timestamppb.Timestamp { return timestamppb.New(s.Time) }

func (s subject) create(request *v1.CreateTenantRequest) (decision.Outcome, error) {
	if s.state.Tenant(s.Ref.Name) != nil {
		return decision.Outcome{}, s.Ref.AlreadyExists()
	}
	metadata, spec := request.GetMetadata(), cmp.Or(request.GetSpec(), &v1.TenantSpec{})
	started, operation, err := s.provision(s.backingOf(metadata, spec), "")
	if err != nil {
		return decision.Outcome{}, err
	}
	created := &v1.TenantCreated{Labels: metadata.GetLabels(), Annotations: metadata.GetAnnotations(), Spec: spec, Provisioning: started}
	return s.Record(created).Then(operation), nil
}

// settled is the goal of a create or an update: the tenant is as its spec says.
func settled(object kinds.Object, _ bool) decision.Progress {
	tenant, _ := object.(*v1.Tenant)
	ref, status := kinds.RefOf(tenant), tenant.GetStatus()
	switch provisioned := status.Condition(v1.ConditionProvisioned); {
	case status.GetDeleting():
		return decision.Progress{Settled: true, Err: apierr.New(v1.Error_ABORTED, "a later command deleted %s", ref)}
	case status.GetState() == v1.Tenant_FAILED:
		return failed(tenant)
	case status.GetState() == v1.Tenant_PAUSING:
		return decision.Progress{}
	case provisioned.GetStatus() == v1.Condition_FALSE:
		return decision.Progress{Settled: true, Err: apierr.Precondition("%s is %s with the units that it had, since operation %q failed: %s", ref, status.GetState(), status.GetOperation(), provisioned.GetMessage())}
	case provisioned.GetStatus() == v1.Condition_TRUE:
		return decision.Progress{Settled: true}
	}
	return underWay(tenant)
}

func removed(object kinds.Object, deleted bool) decision.Progress {
	tenant, _ := object.(*v1.Tenant)
	switch status := tenant.GetStatus(); {
	case deleted:
		return decision.Progress{Settled: true}
	case !status.GetDeleting():
		return decision.Progress{Settled: true, Err: apierr.New(v1.Error_ABORTED, "the deletion of %s was cancelled", kinds.RefOf(tenant))}
	case status.GetState() == v1.Tenant_FAILED:
		return failed(tenant)
	}
	return underWay(tenant)
}

func failed(tenant *v1.Tenant) decision.Progress {
	return decision.Progress{Settled: true, Err: apierr.Precondition("%s FAILED: %s", kinds.RefOf(tenant), tenant.GetStatus().GetMessage())}
}

// underWay has a wait that runs out say what holds the tenant up.
func underWay(tenant *v1.Tenant) decision.Progress {
	status := tenant.GetStatus()
	return decision.Progress{Err: apierr.New(v1.Error_DEADLINE_EXCEEDED, "%s is still %s (%s); operation %q goes on",
		kinds.RefOf(tenant), status.GetState(), cmp.Or(status.GetMessage(), "at work"), status.GetOperation())}
}

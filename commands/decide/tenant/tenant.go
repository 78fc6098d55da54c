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
	// Boskos is the tenant of the Boskos API and config, if the server has either.
	Boskos string
}

// Verbs returns the commands of tenants.
func Verbs(p Policy, eraser Eraser) []decision.Verb {
	return []decision.Verb{
		decision.Rules[*v1.CreateTenantRequest]{
			Validate: func(request *v1.CreateTenantRequest, violations *apierr.Faults) {
				p.checkSpec(request.GetSpec(), violations)
			},
			Decide: func(state views.State, stamp decision.Stamp, request *v1.CreateTenantRequest) (decision.Outcome, error) {
				return decider{Stamp: stamp, policy: p, state: state}.create(request)
			},
			Goal: matchesSpec,
		}.Named(subjects.Create),
		decision.Rules[*v1.UpdateTenantRequest]{
			Validate: validateUpdate,
			Decide:   existing(p, update),
			Goal:     matchesSpec,
		}.Named(subjects.Update),
		decision.Rules[*v1.DeleteTenantRequest]{Decide: existing(p, remove), Goal: removed}.Named(subjects.Delete),
		decision.Rules[*v1.ReconcileTenantRequest]{Internal: true, Decide: existing(p, reconcile)}.Named(subjects.Reconcile),
		decision.Rules[*v1.EraseTenantRequest]{Internal: true, Decide: erase(eraser)}.Named(subjects.Erase),
		decision.Rules[*v1.MeterTenantRequest]{Internal: true, Decide: existing(p, meter)}.Named(subjects.Meter),
	}
}

// decider is what one decision on a tenant works with. Its stamp names the tenant.
type decider struct {
	decision.Stamp
	policy Policy
	state  views.State
	// These are nil before the create.
	tenant *v1.Tenant
	status *v1.TenantStatus
}

func newDecider(policy Policy, state views.State, stamp decision.Stamp, name string) decider {
	tenant := state.Tenant(name)
	stamp.Ref = kinds.Tenant.Ref("", name)
	return decider{Stamp: stamp, policy: policy, state: state, tenant: tenant, status: tenant.GetStatus()}
}

// existing wraps a decision that needs its tenant to exist.
func existing[R any](
	policy Policy, decide func(decider, R) (decision.Outcome, error),
) func(views.State, decision.Stamp, R) (decision.Outcome, error) {
	return func(state views.State, stamp decision.Stamp, request R) (decision.Outcome, error) {
		if d := newDecider(policy, state, stamp, stamp.Ref.Name); d.tenant != nil {
			return decide(d, request)
		}
		return decision.Outcome{}, stamp.Ref.NotFound()
	}
}

func (d decider) now() *timestamppb.Timestamp { return timestamppb.New(d.Time) }

func (d decider) create(request *v1.CreateTenantRequest) (decision.Outcome, error) {
	if d.state.Tenant(d.Ref.Name) != nil {
		return decision.Outcome{}, d.Ref.AlreadyExists()
	}
	metadata, spec := request.GetMetadata(), cmp.Or(request.GetSpec(), &v1.TenantSpec{})
	started, operation, err := d.provision(d.backingOf(metadata, spec), "")
	if err != nil {
		return decision.Outcome{}, err
	}
	created := &v1.TenantCreated{Labels: metadata.GetLabels(), Annotations: metadata.GetAnnotations(), Spec: spec, Provisioning: started}
	return d.Record(created).Then(operation), nil
}

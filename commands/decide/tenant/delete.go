package tenant

import (
	"fmt"
	"strings"

	"github.com/roost/roost/commands/decision"
	"github.com/roost/roost/projections/views"
	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/syntax/names"
)

// contents describes what the tenant holds, such as "2 actors, 1 template". It is empty if that is nothing.
func (d decider) contents() string {
	var held []string
	for _, kind := range kinds.Contents() {
		if count := d.state.CountInTenant(d.Ref.Name, kind); count > 0 {
			held = append(held, kind.Counted(count))
		}
	}
	return strings.Join(held, ", ")
}

func remove(d decider, request *v1.DeleteTenantRequest) (decision.Outcome, error) {
	if d.status.GetState() == v1.Tenant_DELETING && (!request.GetAbandon() || d.operation().GetSpec().GetAbandon()) {
		return decision.Outcome{}, nil
	}
	const why = "a delete took its place"
	outcome := d.supersede(why)
	if len(outcome.Facts) > 0 && !d.status.GetDeleting() {
		outcome = outcome.And(d.Ref, &v1.TenantFailed{Time: d.now(), Message: why})
	}
	deletion, err := d.startDeletion(request.GetCascade(), request.GetAbandon(), "")
	return outcome.Then(deletion), err
}

func (d decider) startDeletion(cascade, abandon bool, retried string) (decision.Outcome, error) {
	held := d.contents()
	switch guests, foreignUsers := d.state.Guests(d.Ref.Name), d.state.ForeignActors(d.Ref.Name); {
	case d.Ref.Name == names.DefaultTenant && d.status.GetState() != v1.Tenant_FAILED:
		return decision.Outcome{}, apierr.Precondition("%s cannot be deleted", d.Ref)
	case d.Ref.Name == d.policy.Boskos && d.status.GetState() != v1.Tenant_FAILED:
		return decision.Outcome{}, apierr.Precondition("%s cannot be deleted while it is the server's --boskos-tenant", d.Ref)
	case guests > 0 && d.status.GetApplied().GetKind() == v1.TenantBacking_SHARED && !d.status.GetDeleting():
		return decision.Outcome{}, apierr.Precondition("%s is the host of %s; delete its guests first", d.Ref, kinds.Tenant.Counted(guests))
	case foreignUsers > 0:
		return decision.Outcome{}, apierr.Precondition("the templates of %s are in use by %s of other tenants, which no cascade deletes",
			d.Ref, kinds.Actor.Counted(foreignUsers))
	case held != "" && !cascade:
		return decision.Outcome{}, apierr.Precondition("%s still has %s; delete what it holds first, or give `cascade`", d.Ref, held)
	}
	spec := &v1.OperationSpec{
		Action:         v1.OperationSpec_DELETE_TENANT,
		Provisioner:    v1.LocalProvisioner,
		IdempotencyKey: d.status.GetClaim(),
		Cascade:        cascade,
		Abandon:        abandon,
	}
	outside, provisioner := d.status.GetClaim() != "", d.status.GetWanted().GetProvisioner()
	if outside && !abandon {
		spec.Provisioner = provisioner
	}
	ref, operation := d.startOperation("delete", spec, retried)
	outcome := d.Record(&v1.TenantDeleteRequested{Time: d.now(), Operation: ref.Name, Emptying: held != ""})
	if outside && abandon {
		warning := fmt.Sprintf("its database is abandoned: provisioner %q is not called", provisioner)
		outcome = outcome.And(d.Ref, &v1.TenantWarned{Time: d.now(), Message: warning})
	}
	return outcome.Then(operation), nil
}

// Eraser deletes the object that a stamp names, as a cascade does.
type Eraser func(views.State, decision.Stamp) (decision.Outcome, error)

// erase deletes one object of a cascade. It takes one at a time, so that each decision sees who still needs a snapshot. An
// object that cannot go yet is left for a later pass.
func erase(eraser Eraser) func(views.State, decision.Stamp, *v1.EraseTenantRequest) (decision.Outcome, error) {
	return func(state views.State, stamp decision.Stamp, request *v1.EraseTenantRequest) (decision.Outcome, error) {
		if status := state.Tenant(stamp.Ref.Name).GetStatus(); status.GetState() != v1.Tenant_DELETING || !status.GetEmptying() {
			return decision.Outcome{}, apierr.New(v1.Error_ABORTED, "%s is not being emptied", stamp.Ref)
		}
		stamp.Ref = kinds.Kind(request.GetKind()).Ref(stamp.Ref.Name, request.GetObject())
		outcome, err := eraser(state, stamp)
		if code := apierr.Code(err); code == v1.Error_NOT_FOUND || code == v1.Error_FAILED_PRECONDITION {
			return decision.Outcome{}, nil
		}
		return outcome, err
	}
}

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

// holdings reads "2 actors, 1 template", or is empty.
func (s subject) holdings() string {
	var held []string
	for _, kind := range kinds.Contents() {
		if count := s.state.Held(s.Ref.Name, kind); count > 0 {
			held = append(held, kind.Counted(count))
		}
	}
	return strings.Join(held, ", ")
}

func remove(s subject, request *v1.DeleteTenantRequest) (decision.Outcome, error) {
	if s.status.GetState() == v1.Tenant_DELETING && (!request.GetAbandon() || s.operation().GetSpec().GetAbandon()) {
		return decision.Outcome{}, nil
	}
	const why = "a delete took its place"
	outcome := s.supersede(why)
	if len(outcome.Facts) > 0 && !s.status.GetDeleting() {
		outcome = outcome.And(s.Ref, &v1.TenantFailed{Time: s.now(), Message: why})
	}
	deletion, err := s.startDeletion(request.GetCascade(), request.GetAbandon(), "")
	return outcome.Then(deletion), err
}

func (s subject) startDeletion(cascade, abandon bool, retried string) (decision.Outcome, error) {
	held := s.holdings()
	switch guests, borrowers := s.state.Guests(s.Ref.Name), s.state.Borrowers(s.Ref.Name); {
	case s.Ref.Name == names.DefaultTenant && s.status.GetState() != v1.Tenant_FAILED:
		return decision.Outcome{}, apierr.Precondition("%s cannot be deleted", s.Ref)
	case s.Ref.Name == s.policy.Boskos && s.status.GetState() != v1.Tenant_FAILED:
		return decision.Outcome{}, apierr.Precondition("%s cannot be deleted while it is the server's --boskos-tenant", s.Ref)
	case guests > 0 && s.status.GetApplied().GetKind() == v1.TenantBacking_SHARED && !s.status.GetDeleting():
		return decision.Outcome{}, apierr.Precondition("%s is the host of %s; delete its guests first", s.Ref, kinds.Tenant.Counted(guests))
	case borrowers > 0:
		return decision.Outcome{}, apierr.Precondition("the templates of %s are in use by %s of other tenants, which no cascade deletes", s.Ref, kinds.Actor.Counted(borrowers))
	case held != "" && !cascade:
		return decision.Outcome{}, apierr.Precondition("%s still has %s; delete what it holds first, or give `cascade`", s.Ref, held)
	}
	spec := &v1.OperationSpec{Action: v1.OperationSpec_DELETE_TENANT, Provisioner: v1.LocalProvisioner, IdempotencyKey: s.status.GetClaim(), Cascade: cascade, Abandon: abandon}
	outside, provisioner := s.status.GetClaim() != "", s.status.GetWanted().GetProvisioner()
	if outside && !abandon {
		spec.Provisioner = provisioner
	}
	ref, operation := s.startOperation("delete", spec, retried)
	outcome := s.Record(&v1.TenantDeleteRequested{Time: s.now(), Operation: ref.Name, Emptying: held != ""})
	if outside && abandon {
		outcome = outcome.And(s.Ref, &v1.TenantWarned{Time: s.now(), Message: fmt.Sprintf("its database is abandoned: provisioner %q is not called", provisioner)})
	}
	return outcome.Then(operation), nil
}

// Eraser deletes the object that a stamp names, as a cascade does.
type Eraser func(views.State, decision.Stamp) (decision.Outcome, error)

// erase deletes one object, so that each decision sees who still needs a snapshot. What cannot go yet is left for a later pass.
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

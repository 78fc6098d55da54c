package tenant

import (
	"cmp"
	"fmt"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/roost/roost/commands/decision"
	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/syntax/names"
)

// provision returns the tenant's event and its operation's for a create or a change. Retried
// names an operation to run again; without it a new one starts.
func (s subject) provision(wanted *v1.TenantBacking, retried string) (*v1.TenantProvisioningStarted, decision.Outcome, error) {
	started, err := s.admit(wanted)
	if err = cmp.Or(err, s.checkYDB(wanted)); err != nil {
		return nil, decision.Outcome{}, err
	}
	stem, spec := "change", &v1.OperationSpec{Action: v1.OperationSpec_CHANGE_TENANT, Provisioner: wanted.GetProvisioner()}
	if s.status.GetApplied() == nil {
		// Under the key of an earlier try, so that what that left is known as the tenant's own.
		stem, spec.Action, spec.IdempotencyKey = "create", v1.OperationSpec_CREATE_TENANT, s.status.GetClaim()
	}
	if wanted.GetSkipped() {
		spec.Provisioner = v1.LocalProvisioner
	}
	ref, outcome := s.startOperation(stem, spec, retried)
	if started.Operation = ref.Name; started.GetWaiting() != "" {
		outcome = outcome.And(ref, &v1.OperationProgressed{Progress: started.GetWaiting()})
	}
	if wanted.GetSkipped() {
		outcome = outcome.And(s.Ref, &v1.TenantWarned{Time: s.now(), Message: fmt.Sprintf("initialization is skipped: provisioner %q is not called", wanted.GetProvisioner())})
	}
	return started, outcome, nil
}

// startOperation completes the spec.
func (s subject) startOperation(stem string, spec *v1.OperationSpec, retried string) (kinds.Ref, decision.Outcome) {
	ref := kinds.Operation.Ref("", cmp.Or(retried, names.Generate(stem+"-"+s.Ref.Name, s.Seed.String())))
	spec.Tenant, spec.TenantUid = s.Ref.Name, cmp.Or(s.tenant.GetMetadata().GetUid(), s.UID(s.Ref))
	spec.IdempotencyKey = cmp.Or(spec.GetIdempotencyKey(), s.UID(ref))
	spec.Timeout, spec.Deadline = durationpb.New(s.policy.OperationTimeout), timestamppb.New(s.Time.Add(s.policy.OperationTimeout))
	if retried != "" {
		return ref, decision.Outcome{}.And(ref, &v1.OperationRetried{Spec: spec})
	}
	return ref, decision.Outcome{}.And(ref, &v1.OperationStarted{Spec: spec})
}

// admit binds a serverless tenant to its host, or says why it has to wait.
func (s subject) admit(wanted *v1.TenantBacking) (*v1.TenantProvisioningStarted, error) {
	started := &v1.TenantProvisioningStarted{Time: s.now(), Operation: s.status.GetOperation(), Wanted: proto.CloneOf(wanted)}
	if wanted.GetHost() == "" {
		return started, nil
	}
	ref := kinds.Tenant.Ref("", wanted.GetHost())
	host := s.state.Tenant(ref.Name)
	switch status := host.GetStatus(); {
	case ref == s.Ref:
		return nil, apierr.Invalid(hostField, "a tenant cannot be its own host")
	case host == nil:
		started.Waiting = fmt.Sprintf("waiting for its host: %s does not exist", ref)
	case status.GetWanted().GetKind() != v1.TenantBacking_SHARED:
		return nil, apierr.Invalid(hostField, "%s is %s, and only a shared tenant can be a host", ref, status.GetWanted().GetKind())
	case status.GetWanted().GetProvisioner() != wanted.GetProvisioner():
		return nil, apierr.Invalid("spec.provisioner", "must be %q, as that of its host, %s", status.GetWanted().GetProvisioner(), ref)
	case status.GetApplied() == nil || status.GetDeleting():
		started.Waiting = fmt.Sprintf("waiting for its host: %s is %s", ref, status.GetState())
	default:
		started.Wanted.HostUid, started.Wanted.HostPath = host.GetMetadata().GetUid(), status.GetApplied().GetPath()
	}
	return started, nil
}

func (s subject) checkYDB(wanted *v1.TenantBacking) error {
	if wanted.GetPath() == "" {
		return nil
	}
	for _, owner := range s.state.PathOwners(wanted.GetProvisioner(), wanted.GetPath()) {
		if owner != s.Ref {
			return apierr.Invalid("spec.path", "%q belongs to %s", wanted.GetPath(), owner)
		}
	}
	if wanted.GetSkipped() || wanted.GetHost() != "" {
		return nil
	}
	field := kindField(wanted) + ".storageUnits"
	if len(wanted.GetStorageUnits()) == 0 {
		return apierr.Invalid(field, "is required for a YDB database, such as one unit of the kind ssd")
	}
	for _, has := range s.status.GetApplied().GetStorageUnits() {
		if wanted.Units(has.GetUnitKind()) < has.GetCount() {
			return apierr.Invalid(field, "needs at least the %d of the kind %q that the database has, since units can only be added", has.GetCount(), has.GetUnitKind())
		}
	}
	return nil
}

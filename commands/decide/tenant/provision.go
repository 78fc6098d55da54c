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

// provision starts the operation that creates or changes what the tenant has outside Roost. It returns the tenant's event
// and, apart from it, the operation's events. If retried is not empty, that operation runs again in place of a new one.
func (d decider) provision(wanted *v1.TenantBacking, retried string) (*v1.TenantProvisioningStarted, decision.Outcome, error) {
	started, err := d.bindToHost(wanted)
	err = cmp.Or(err, d.checkYDB(wanted))
	if err != nil {
		return nil, decision.Outcome{}, err
	}
	stem, spec := "change", &v1.OperationSpec{Action: v1.OperationSpec_CHANGE_TENANT, Provisioner: wanted.GetProvisioner()}
	if d.status.GetApplied() == nil {
		// An earlier attempt's key is used again, so that whatever that attempt made is recognized as this tenant's.
		stem, spec.Action, spec.IdempotencyKey = "create", v1.OperationSpec_CREATE_TENANT, d.status.GetClaim()
	}
	if wanted.GetSkipped() {
		spec.Provisioner = v1.LocalProvisioner
	}
	ref, outcome := d.startOperation(stem, spec, retried)
	started.Operation = ref.Name
	if started.GetWaiting() != "" {
		outcome = outcome.And(ref, &v1.OperationProgressed{Progress: started.GetWaiting()})
	}
	if wanted.GetSkipped() {
		warning := fmt.Sprintf("initialization is skipped: provisioner %q is not called", wanted.GetProvisioner())
		outcome = outcome.And(d.Ref, &v1.TenantWarned{Time: d.now(), Message: warning})
	}
	return started, outcome, nil
}

// startOperation adds the tenant, the idempotency key and the deadline to the spec, and starts or retries the operation.
func (d decider) startOperation(stem string, spec *v1.OperationSpec, retried string) (kinds.Ref, decision.Outcome) {
	ref := kinds.Operation.Ref("", cmp.Or(retried, names.Generate(stem+"-"+d.Ref.Name, d.Seed.String())))
	spec.Tenant, spec.TenantUid = d.Ref.Name, cmp.Or(d.tenant.GetMetadata().GetUid(), d.UID(d.Ref))
	spec.IdempotencyKey = cmp.Or(spec.GetIdempotencyKey(), d.UID(ref))
	spec.Timeout, spec.Deadline = durationpb.New(d.policy.OperationTimeout), timestamppb.New(d.Time.Add(d.policy.OperationTimeout))
	if retried != "" {
		return ref, decision.Outcome{}.And(ref, &v1.OperationRetried{Spec: spec})
	}
	return ref, decision.Outcome{}.And(ref, &v1.OperationStarted{Spec: spec})
}

// bindToHost binds a serverless tenant to its host, or says why it has to wait.
func (d decider) bindToHost(wanted *v1.TenantBacking) (*v1.TenantProvisioningStarted, error) {
	started := &v1.TenantProvisioningStarted{Time: d.now(), Operation: d.status.GetOperation(), Wanted: proto.CloneOf(wanted)}
	if wanted.GetHost() == "" {
		return started, nil
	}
	ref := kinds.Tenant.Ref("", wanted.GetHost())
	host := d.state.Tenant(ref.Name)
	switch status := host.GetStatus(); {
	case ref == d.Ref:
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

func (d decider) checkYDB(wanted *v1.TenantBacking) error {
	if wanted.GetPath() == "" {
		return nil
	}
	for _, owner := range d.state.PathOwners(wanted.GetProvisioner(), wanted.GetPath()) {
		if owner != d.Ref {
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
	for _, has := range d.status.GetApplied().GetStorageUnits() {
		if wanted.Units(has.GetUnitKind()) < has.GetCount() {
			return apierr.Invalid(field, "needs at least the %d of the kind %q that the database has, since units can only be added",
				has.GetCount(), has.GetUnitKind())
		}
	}
	return nil
}

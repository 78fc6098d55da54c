package tenant

import (
	"cmp"

	"google.golang.org/protobuf/proto"

	"github.com/roost/roost/commands/decide/actor"
	"github.com/roost/roost/commands/decision"
	"github.com/roost/roost/proto/apierr"
	v1 "github.com/roost/roost/proto/roost/v1"
)

// maxStepEvents bounds one step of a pause. The next step suspends more actors.
const maxStepEvents = 200

// reconcile takes the next step of the work that needs no provisioner: a wait for a host, a pause or a cascade.
func reconcile(d decider, _ *v1.ReconcileTenantRequest) (decision.Outcome, error) {
	switch state := d.status.GetState(); {
	case state == v1.Tenant_PENDING:
		return d.awaitHost(), nil
	case state == v1.Tenant_PAUSING:
		return d.suspendActors(), nil
	case state == v1.Tenant_DELETING && d.status.GetEmptying():
		return d.awaitEmpty(), nil
	}
	return decision.Outcome{}, nil
}

func (d decider) awaitHost() decision.Outcome {
	started, err := d.bindToHost(d.status.GetWanted())
	switch {
	case err != nil:
		return d.fail(apierr.From(err).GetMessage(), false)
	case started.GetWaiting() != "":
		return d.progress(started.GetWaiting(), "")
	}
	return d.Record(started).And(d.operationRef(), &v1.OperationProgressed{Progress: "its host is provisioned"})
}

func (d decider) suspendActors() (outcome decision.Outcome) {
	awake := d.state.ActiveActors(d.Ref.Name)
	if len(awake) == 0 {
		return d.Record(&v1.TenantPaused{Time: d.now()})
	}
	for i := 0; i < len(awake) && len(outcome.Facts) < maxStepEvents; i++ {
		outcome.Facts = append(outcome.Facts, actor.TrySuspend(d.state, d.Stamp, awake[i]).Facts...)
	}
	return outcome
}

func (d decider) awaitEmpty() decision.Outcome {
	if held := d.contents(); held != "" {
		return d.progress("deleting "+held, "")
	}
	emptied := d.Record(&v1.TenantEmptied{Time: d.now()})
	return emptied.And(d.operationRef(), &v1.OperationProgressed{Progress: "all that it held is deleted"})
}

// meter logs the tenant's usage, if it has changed since it was last logged.
func meter(d decider, _ *v1.MeterTenantRequest) (decision.Outcome, error) {
	usage := d.state.TenantUsage(d.Ref.Name)
	if proto.Equal(usage, cmp.Or(d.status.GetUsage(), &v1.TenantUsage{})) {
		return decision.Outcome{}, nil
	}
	return d.Record(&v1.TenantUsageCounted{Usage: usage}), nil
}

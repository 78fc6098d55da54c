package tenant

import (
	"github.com/roost/roost/commands/decide/actor"
	"github.com/roost/roost/commands/decision"
	"github.com/roost/roost/proto/apierr"
	v1 "github.com/roost/roost/proto/roost/v1"
)

// maxStepEvents ends one step of a pause.
const maxStepEvents = 200

// reconcile takes one step of the work that needs no provisioner, or none if it is not time for one.
func reconcile(s subject, _ *v1.ReconcileTenantRequest) (decision.Outcome, error) {
	switch state := s.status.GetState(); {
	case state == v1.Tenant_PENDING:
		return s.awaitHost(), nil
	case state == v1.Tenant_PAUSING:
		return s.suspendActors(), nil
	case state == v1.Tenant_DELETING && s.status.GetEmptying():
		return s.awaitEmpty(), nil
	}
	return decision.Outcome{}, nil
}

func (s subject) awaitHost() decision.Outcome {
	started, err := s.admit(s.status.GetWanted())
	switch {
	case err != nil:
		return s.fail(apierr.From(err).GetMessage(), false)
	case started.GetWaiting() != "":
		return s.progress(started.GetWaiting(), "")
	}
	return s.Record(started).And(s.operationRef(), &v1.OperationProgressed{Progress: "its host is provisioned"})
}

func (s subject) suspendActors() (outcome decision.Outcome) {
	restless := s.state.RestlessActors(s.Ref.Name)
	if len(restless) == 0 {
		return s.Record(&v1.TenantPaused{Time: s.now()})
	}
	for i := 0; i < len(restless) && len(outcome.Facts) < maxStepEvents; i++ {
		outcome.Facts = append(outcome.Facts, actor.Rest(s.state, s.Stamp, restless[i]).Facts...)
	}
	return outcome
}

func (s subject) awaitEmpty() decision.Outcome {
	if held := s.holdings(); held != "" {
		return s.progress("deleting "+held, "")
	}
	return s.Record(&v1.TenantEmptied{Time: s.now()}).And(s.operationRef(), &v1.OperationProgressed{Progress: "all that it held is deleted"})
}

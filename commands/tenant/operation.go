package tenant

import (
	"github.com/roost/roost/commands/decision"
	"github.com/roost/roost/commands/internal/rules"
	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/subjects"
)

// OperationVerbs returns the commands of operations.
func OperationVerbs[S Reads]() []decision.Verb[S] {
	return []decision.Verb[S]{
		decision.Rules[S, *v1.ReportOperationRequest]{Internal: true, Decide: report[S]}.Named(subjects.Report),
	}
}

func report[S Reads](state S, stamp decision.Stamp, request *v1.ReportOperationRequest) (decision.Outcome, error) {
	operation := state.Operation(stamp.Ref.Name)
	if operation == nil {
		return decision.Outcome{}, stamp.Ref.NotFound()
	}
	spec, status := operation.GetSpec(), operation.GetStatus()
	if status.GetState() != v1.Operation_RUNNING || request.GetAttempt() != status.GetAttempts()+1 {
		return decision.Outcome{}, apierr.New(v1.Error_ABORTED, "%s is not on attempt %d", stamp.Ref, request.GetAttempt())
	}
	tenant, deadline := kinds.Tenant.Ref("", spec.GetTenant()), spec.GetDeadline().AsTime()
	switch cause := request.GetFailure(); {
	case cause == "" && spec.GetAction() == v1.OperationSpec_CREATE_TENANT:
		return stamp.Record(&v1.OperationSucceeded{Handle: request.GetHandle()}).And(tenant, &v1.TenantProvisioned{}), nil
	case cause == "":
		return stamp.Record(&v1.OperationSucceeded{Handle: request.GetHandle()}).And(tenant, &v1.TenantDeleted{}), nil
	case request.GetPermanent() || !stamp.Time.Before(deadline):
		return stamp.Record(&v1.OperationFailed{Message: cause}).And(tenant, &v1.TenantFailed{Message: cause}), nil
	default:
		return stamp.Record(rules.Retry(operation, stamp.Time, cause)), nil
	}
}

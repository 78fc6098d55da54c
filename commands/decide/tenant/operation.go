package tenant

import (
	"cmp"
	"time"

	"github.com/roost/roost/commands/decision"
	"github.com/roost/roost/commands/decision/rules"
	"github.com/roost/roost/projections/views"
	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/subjects"
)

// OperationVerbs returns the commands of operations.
func OperationVerbs() []decision.Verb {
	return []decision.Verb{
		decision.Rules[*v1.CancelOperationRequest]{Decide: ofOperation(cancel)}.Named(subjects.Cancel),
		decision.Rules[*v1.RetryOperationRequest]{Validate: validateRetry, Decide: ofOperation(retry), Goal: ended}.Named(subjects.Retry),
		decision.Rules[*v1.ReportOperationRequest]{Internal: true, Decide: ofOperation(report)}.Named(subjects.Report),
	}
}

// ofOperation wraps a decision that needs its operation to exist. The operation's tenant may be gone.
func ofOperation[R any](
	decide func(decider, *v1.Operation, R) (decision.Outcome, error),
) func(views.State, decision.Stamp, R) (decision.Outcome, error) {
	return func(state views.State, stamp decision.Stamp, request R) (decision.Outcome, error) {
		operation := state.Operation(stamp.Ref.Name)
		switch spec := operation.GetSpec(); {
		case operation == nil:
			return decision.Outcome{}, stamp.Ref.NotFound()
		case spec.GetAction() == v1.OperationSpec_PREPARE_TEMPLATE:
			return decision.Outcome{}, apierr.Precondition(
				"%s prepares %s; run it again with `template prepare`, or end it with `template delete`",
				stamp.Ref, kinds.Template.Ref(spec.GetTenant(), spec.GetTemplate()))
		default:
			return decide(newDecider(Policy{}, state, stamp, spec.GetTenant()), operation, request)
		}
	}
}

func (d decider) operationRef() kinds.Ref  { return kinds.Operation.Ref("", d.status.GetOperation()) }
func (d decider) operation() *v1.Operation { return d.state.Operation(d.status.GetOperation()) }

func (d decider) overdue() bool {
	return !d.Time.Before(d.operation().GetSpec().GetDeadline().AsTime())
}

// supersede cancels the tenant's operation, if that is running.
func (d decider) supersede(why string) (outcome decision.Outcome) {
	if d.operation().GetStatus().GetState() != v1.Operation_RUNNING {
		return outcome
	}
	return outcome.And(d.operationRef(), &v1.OperationCancelled{Message: why})
}

func (d decider) fail(cause string, absent bool) decision.Outcome {
	return decision.Outcome{}.And(d.operationRef(), &v1.OperationFailed{Message: cause}).
		And(d.Ref, &v1.TenantFailed{Time: d.now(), Message: cause, Absent: absent && d.status.GetApplied() == nil})
}

// progress logs the operation's progress if that has changed. If it has not, and the deadline has passed, the operation
// fails.
func (d decider) progress(progress, handle string) (outcome decision.Outcome) {
	if known := d.operation().GetStatus(); progress != known.GetProgress() || handle != "" && handle != known.GetHandle() {
		return outcome.And(d.operationRef(), &v1.OperationProgressed{Progress: progress, Handle: handle}).
			And(d.Ref, &v1.TenantProgressed{Time: d.now(), Message: progress})
	}
	if d.overdue() {
		return d.fail("the deadline passed while "+progress, false)
	}
	return outcome
}

// report records how the controller's current attempt stands, or how it ended.
func report(d decider, operation *v1.Operation, request *v1.ReportOperationRequest) (decision.Outcome, error) {
	ref, spec, status := kinds.RefOf(operation), operation.GetSpec(), operation.GetStatus()
	current := status.GetState() == v1.Operation_RUNNING && request.GetAttempt() == status.GetAttempts()+1
	// No provisioner is at work while the tenant waits for its host, or for a cascade.
	waiting := d.status.GetState() == v1.Tenant_PENDING || d.status.GetEmptying()
	if !current || waiting {
		return decision.Outcome{}, apierr.New(v1.Error_ABORTED, "%s is not on attempt %d", ref, request.GetAttempt())
	}
	var outcome decision.Outcome
	switch cause := request.GetFailure(); {
	case cause != "" && request.GetPermanent():
		return d.fail(cause, request.GetAbsent()), nil
	case cause != "" && d.overdue():
		return d.fail("the deadline passed; the last error: "+cause, false), nil
	case cause != "":
		outcome = outcome.And(ref, rules.Retry(operation, d.Time, cause))
		if cause != d.status.GetMessage() {
			outcome = outcome.And(d.Ref, &v1.TenantWarned{Time: d.now(), Message: cause})
		}
		return outcome, nil
	case request.GetClaim():
		claimed := &v1.TenantClaimed{Time: d.now(), IdempotencyKey: spec.GetIdempotencyKey()}
		return d.Record(claimed).Then(d.progress(request.GetProgress(), "")), nil
	case request.GetProgress() != "":
		return d.progress(request.GetProgress(), request.GetHandle()), nil
	}
	outcome = outcome.And(ref, &v1.OperationSucceeded{Handle: request.GetHandle()})
	if spec.GetAction() == v1.OperationSpec_DELETE_TENANT {
		return outcome.And(d.Ref, &v1.TenantDeleted{}), nil
	}
	return outcome.And(d.Ref, &v1.TenantProvisioned{Time: d.now()}), nil
}

// cancel stops Roost from calling the backend. The backend may still finish what it was asked to do.
func cancel(d decider, operation *v1.Operation, _ *v1.CancelOperationRequest) (decision.Outcome, error) {
	switch state := operation.GetStatus().GetState(); {
	case state == v1.Operation_CANCELLED:
		return decision.Outcome{}, nil
	case state != v1.Operation_RUNNING:
		return decision.Outcome{}, apierr.Precondition("%s has %s already", kinds.RefOf(operation), state)
	}
	outcome := d.supersede("it was cancelled")
	if d.status.GetEmptying() {
		return outcome.And(d.Ref, &v1.TenantDeleteCancelled{Time: d.now()}), nil
	}
	return outcome.And(d.Ref, &v1.TenantFailed{Time: d.now(), Message: d.operationRef().String() + " was cancelled"}), nil
}

func validateRetry(request *v1.RetryOperationRequest, violations *apierr.Faults) {
	const longest = 7 * 24 * time.Hour
	rules.CheckDuration("timeout", request.GetTimeout(), time.Millisecond, longest, violations)
}

func retry(d decider, operation *v1.Operation, request *v1.RetryOperationRequest) (decision.Outcome, error) {
	ref, spec := kinds.RefOf(operation), operation.GetSpec()
	d.policy.OperationTimeout = cmp.Or(request.GetTimeout(), spec.GetTimeout()).AsDuration()
	switch state := operation.GetStatus().GetState(); {
	case state == v1.Operation_RUNNING:
		return decision.Outcome{}, nil
	case !state.Retriable():
		return decision.Outcome{}, apierr.Precondition("%s has %s already", ref, state)
	case d.tenant.GetMetadata().GetUid() != spec.GetTenantUid():
		return decision.Outcome{}, apierr.Precondition("the tenant of %s has been deleted", ref)
	case ref != d.operationRef():
		return decision.Outcome{}, apierr.Precondition("%s has taken the place of %s", d.operationRef(), ref)
	case spec.GetAction() == v1.OperationSpec_DELETE_TENANT:
		return d.startDeletion(spec.GetCascade(), spec.GetAbandon(), ref.Name)
	}
	started, outcome, err := d.provision(d.status.GetWanted(), ref.Name)
	if err != nil {
		return decision.Outcome{}, err
	}
	return d.Record(started).Then(outcome), nil
}

// ended is the goal of a retry.
func ended(object kinds.Object, _ bool) decision.Progress {
	operation, _ := object.(*v1.Operation)
	status := operation.GetStatus()
	if status.GetState().Retriable() {
		return decision.Progress{
			Done: true,
			Err:  apierr.Precondition("%s is %s: %s", kinds.RefOf(operation), status.GetState(), status.GetMessage()),
		}
	}
	return decision.Progress{Done: status.GetState() == v1.Operation_SUCCEEDED}
}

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

// ofOperation makes a decision of one that needs an operation and its tenant, which may be gone.
func ofOperation[R any](decide func(subject, *v1.Operation, R) (decision.Outcome, error)) func(views.State, decision.Stamp, R) (decision.Outcome, error) {
	return func(state views.State, stamp decision.Stamp, request R) (decision.Outcome, error) {
		operation := state.Operation(stamp.Ref.Name)
		switch spec := operation.GetSpec(); {
		case operation == nil:
			return decision.Outcome{}, stamp.Ref.NotFound()
		case spec.GetAction() == v1.OperationSpec_PREPARE_TEMPLATE:
			return decision.Outcome{}, apierr.Precondition("%s prepares %s; run it again with `template prepare`, or end it with `template delete`",
				stamp.Ref, kinds.Template.Ref(spec.GetTenant(), spec.GetTemplate()))
		default:
			return decide(subjectOf(Policy{}, state, stamp, spec.GetTenant()), operation, request)
		}
	}
}

func (s subject) operationRef() kinds.Ref  { return kinds.Operation.Ref("", s.status.GetOperation()) }
func (s subject) operation() *v1.Operation { return s.state.Operation(s.status.GetOperation()) }

func (s subject) overdue() bool {
	return !s.Time.Before(s.operation().GetSpec().GetDeadline().AsTime())
}

// supersede cancels the tenant's operation, if that is running.
func (s subject) supersede(why string) (outcome decision.Outcome) {
	if s.operation().GetStatus().GetState() != v1.Operation_RUNNING {
		return outcome
	}
	return outcome.And(s.operationRef(), &v1.OperationCancelled{Message: why})
}

func (s subject) fail(cause string, absent bool) decision.Outcome {
	return decision.Outcome{}.And(s.operationRef(), &v1.OperationFailed{Message: cause}).
		And(s.Ref, &v1.TenantFailed{Time: s.now(), Message: cause, Absent: absent && s.status.GetApplied() == nil})
}

// progress logs only news. Without any, it ends an operation that is overdue.
func (s subject) progress(progress, handle string) (outcome decision.Outcome) {
	if known := s.operation().GetStatus(); progress != known.GetProgress() || handle != "" && handle != known.GetHandle() {
		return outcome.And(s.operationRef(), &v1.OperationProgressed{Progress: progress, Handle: handle}).And(s.Ref, &v1.TenantProgressed{Time: s.now(), Message: progress})
	}
	if s.overdue() {
		return s.fail("the deadline passed while "+progress, false)
	}
	return outcome
}

func report(s subject, operation *v1.Operation, request *v1.ReportOperationRequest) (decision.Outcome, error) {
	ref, spec, status := kinds.RefOf(operation), operation.GetSpec(), operation.GetStatus()
	if status.GetState() != v1.Operation_RUNNING || request.GetAttempt() != status.GetAttempts()+1 || s.status.GetState() == v1.Tenant_PENDING || s.status.GetEmptying() {
		return decision.Outcome{}, apierr.New(v1.Error_ABORTED, "%s is not on attempt %d", ref, request.GetAttempt())
	}
	var outcome decision.Outcome
	switch cause := request.GetFailure(); {
	case cause != "" && request.GetPermanent():
		return s.fail(cause, request.GetAbsent()), nil
	case cause != "" && s.overdue():
		return s.fail("the deadline passed; the last error: "+cause, false), nil
	case cause != "":
		if outcome = outcome.And(ref, rules.Retry(operation, s.Time, cause)); cause != s.status.GetMessage() {
			outcome = outcome.And(s.Ref, &v1.TenantWarned{Time: s.now(), Message: cause})
		}
		return outcome, nil
	case request.GetClaim():
		return s.Record(&v1.TenantClaimed{Time: s.now(), IdempotencyKey: spec.GetIdempotencyKey()}).Then(s.progress(request.GetProgress(), "")), nil
	case request.GetProgress() != "":
		return s.progress(request.GetProgress(), request.GetHandle()), nil
	}
	outcome = outcome.And(ref, &v1.OperationSucceeded{Handle: request.GetHandle()})
	if spec.GetAction() == v1.OperationSpec_DELETE_TENANT {
		return outcome.And(s.Ref, &v1.TenantDeleted{}), nil
	}
	return outcome.And(s.Ref, &v1.TenantProvisioned{Time: s.now()}), nil
}

// cancel stops Roost's part. What a backend has been asked for, it may still do.
func cancel(s subject, operation *v1.Operation, _ *v1.CancelOperationRequest) (decision.Outcome, error) {
	switch state := operation.GetStatus().GetState(); {
	case state == v1.Operation_CANCELLED:
		return decision.Outcome{}, nil
	case state != v1.Operation_RUNNING:
		return decision.Outcome{}, apierr.Precondition("%s has %s already", kinds.RefOf(operation), state)
	}
	outcome := s.supersede("it was cancelled")
	if s.status.GetEmptying() {
		return outcome.And(s.Ref, &v1.TenantDeleteCancelled{Time: s.now()}), nil
	}
	return outcome.And(s.Ref, &v1.TenantFailed{Time: s.now(), Message: s.operationRef().String() + " was cancelled"}), nil
}

func validateRetry(request *v1.RetryOperationRequest, faults *apierr.Faults) {
	const longest = 7 * 24 * time.Hour
	rules.CheckDuration("timeout", request.GetTimeout(), time.Millisecond, longest, faults)
}

func retry(s subject, operation *v1.Operation, request *v1.RetryOperationRequest) (decision.Outcome, error) {
	ref, spec := kinds.RefOf(operation), operation.GetSpec()
	s.policy.OperationTimeout = cmp.Or(request.GetTimeout(), spec.GetTimeout()).AsDuration()
	switch state := operation.GetStatus().GetState(); {
	case state == v1.Operation_RUNNING:
		return decision.Outcome{}, nil
	case !state.Retriable():
		return decision.Outcome{}, apierr.Precondition("%s has %s already", ref, state)
	case s.tenant.GetMetadata().GetUid() != spec.GetTenantUid():
		return decision.Outcome{}, apierr.Precondition("the tenant of %s has been deleted", ref)
	case ref != s.operationRef():
		return decision.Outcome{}, apierr.Precondition("%s has taken the place of %s", s.operationRef(), ref)
	case spec.GetAction() == v1.OperationSpec_DELETE_TENANT:
		return s.startDeletion(spec.GetCascade(), spec.GetAbandon(), ref.Name)
	}
	started, outcome, err := s.provision(s.status.GetWanted(), ref.Name)
	if err != nil {
		return decision.Outcome{}, err
	}
	return s.Record(started).Then(outcome), nil
}

func ended(object kinds.Object, _ bool) decision.Progress {
	operation, _ := object.(*v1.Operation)
	status := operation.GetStatus()
	if status.GetState().Retriable() {
		return decision.Progress{Settled: true, Err: apierr.Precondition("%s is %s: %s", kinds.RefOf(operation), status.GetState(), status.GetMessage())}
	}
	return decision.Progress{Settled: status.GetState() == v1.Operation_SUCCEEDED}
}

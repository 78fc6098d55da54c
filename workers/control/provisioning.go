package control

import (
	"context"
	"errors"
	"time"

	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/workers/protocol/report"
	"github.com/roost/roost/workers/provision"
)

// firstPoll is the shortest wait before a backend is asked again.
const firstPoll = 20 * time.Millisecond

// operate makes one call to the provisioner of a running operation, and reports what is new.
func (t Tenants) operate(ctx context.Context, tenant *v1.Tenant, operation *v1.Operation) (time.Time, error) {
	ref, status, deadline := kinds.RefOf(operation), operation.GetStatus(), operation.GetSpec().GetDeadline().AsTime()
	if due := status.GetRetryTime().AsTime(); t.Store.Now().Before(due) {
		return due, nil
	}
	outcome := &v1.ReportOperationRequest{Name: ref.Name, Attempt: status.GetAttempts() + 1}
	if err := t.call(ctx, tenant, operation, outcome); err != nil {
		outcome = &v1.ReportOperationRequest{Name: ref.Name, Attempt: outcome.GetAttempt(), Failure: report.Cause(err.Error())}
		if refusal, ok := errors.AsType[*provision.Refusal](err); ok {
			outcome.Permanent, outcome.Absent = true, refusal.Absent
		}
	}
	if ctx.Err() != nil {
		return time.Time{}, ctx.Err() // a shutdown is not the operation's failure
	}
	if outcome.GetProgress() == "" {
		return time.Time{}, report.Deliver(ctx, t.Sender, ref, outcome)
	}
	// The longer nothing has changed, the longer until the next poll.
	now := t.Store.Now()
	unchanged := now.Sub(operation.GetMetadata().GetUpdateTime().AsTime())
	delay := min(max(unchanged/2, firstPoll), t.MaxPollInterval, max(deadline.Sub(now), firstPoll))
	return now.Add(delay), report.Deliver(ctx, t.Sender, ref, outcome)
}

// call fills in the outcome, unless it fails.
func (t Tenants) call(ctx context.Context, tenant *v1.Tenant, operation *v1.Operation, outcome *v1.ReportOperationRequest) error {
	spec, status := operation.GetSpec(), tenant.GetStatus()
	job := provision.Job{
		Tenant: spec.GetTenant(), UID: spec.GetTenantUid(), Backing: status.GetWanted(),
		Key: spec.GetIdempotencyKey(), Handle: operation.GetStatus().GetHandle(), Established: status.GetApplied() != nil,
	}
	provisioner, external := t.Provisioners[spec.GetProvisioner()], spec.GetProvisioner() != v1.LocalProvisioner
	if provisioner == nil {
		return provision.Refuse("this server has no provisioner %q", spec.GetProvisioner())
	}
	ctx, cancel := context.WithTimeout(ctx, t.CallTimeout)
	defer cancel()
	if external && status.GetClaim() == "" {
		// The intent to use the backend is logged before anything is changed there. So a tenant
		// without that record, status.claim, has left nothing behind.
		outcome.Claim, outcome.Progress = true, "calling provisioner "+spec.GetProvisioner()
		return provisioner.Check(ctx, job)
	}
	act := provision.Provisioner.Ensure
	if spec.GetAction() == v1.OperationSpec_DELETE_TENANT {
		act = provision.Provisioner.Remove
	}
	step, err := act(provisioner, ctx, job)
	if err == nil && step.Progress == "" && external {
		_, err = act(t.Provisioners[v1.LocalProvisioner], ctx, job) // every tenant has snapshots
	}
	outcome.Handle, outcome.Progress = report.Cause(step.Handle), step.Progress
	return err
}

package control

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/roost/roost/projections/views"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/workers/internal/provision"
	"github.com/roost/roost/workers/internal/report"
)

const attemptTimeout = time.Minute

// RunOperations drives each running operation on a tenant through its provisioner, until ctx ends.
func (e Env) RunOperations(ctx context.Context, provisioners map[string]provision.Provisioner) error {
	return e.drive(ctx, inState(kinds.Operation, v1.Operation_RUNNING.String()), func(ctx context.Context, ref kinds.Ref) (time.Time, error) {
		var operation *v1.Operation
		err := e.Store.Read(func(s views.State) { operation = s.Operation(ref.Name) })
		status := operation.GetStatus()
		if err != nil || status.GetState() != v1.Operation_RUNNING || operation.GetSpec().GetTemplate() != "" {
			return time.Time{}, err
		}
		if due := status.GetRetryTime().AsTime(); time.Now().Before(due) {
			return due, nil
		}
		outcome := &v1.ReportOperationRequest{Name: ref.Name, Attempt: status.GetAttempts() + 1}
		if outcome.Handle, err = attempt(ctx, provisioners, operation.GetSpec()); err != nil {
			outcome.Failure, outcome.Permanent = report.Cause(err.Error()), errors.Is(err, provision.ErrPermanent)
		}
		if ctx.Err() != nil {
			return time.Time{}, ctx.Err() // a shutdown is not the operation's failure
		}
		return time.Time{}, report.Deliver(ctx, e.Sender, ref, outcome)
	})
}

func attempt(ctx context.Context, provisioners map[string]provision.Provisioner, spec *v1.OperationSpec) (string, error) {
	provisioner := provisioners[spec.GetProvisioner()]
	if provisioner == nil {
		return "", fmt.Errorf("this server has no provisioner %q (%w)", spec.GetProvisioner(), provision.ErrPermanent)
	}
	ctx, cancel := context.WithTimeout(ctx, attemptTimeout)
	defer cancel()
	if spec.GetAction() == v1.OperationSpec_DELETE_TENANT {
		return "", provisioner.Delete(ctx, spec)
	}
	return provisioner.Create(ctx, spec)
}

package client

import (
	"context"
	"errors"
	"time"

	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/subjects"
	"github.com/roost/roost/proto/sys/waits"
)

// UpdateTenant changes what the request's mask names. With a wait it returns once the tenant is as its spec says.
func (c *Client) UpdateTenant(ctx context.Context, request *v1.UpdateTenantRequest, options ...Option) (*v1.TenantReply, error) {
	reply := &v1.TenantReply{}
	return reply, c.Command(ctx, "", kinds.Tenant, subjects.Update, request, reply, options...)
}

// CreateTenant makes a tenant. With a wait it returns once that is READY.
func (c *Client) CreateTenant(ctx context.Context, request *v1.CreateTenantRequest, options ...Option) (*v1.TenantReply, error) {
	reply := &v1.TenantReply{}
	return reply, c.Command(ctx, "", kinds.Tenant, subjects.Create, request, reply, options...)
}

// DeleteTenant removes a tenant that holds nothing.
func (c *Client) DeleteTenant(ctx context.Context, request *v1.DeleteTenantRequest, options ...Option) (*v1.TenantReply, error) {
	reply := &v1.TenantReply{}
	return reply, c.Command(ctx, "", kinds.Tenant, subjects.Delete, request, reply, options...)
}

// CancelOperation stops an operation on a tenant. What its backend was asked for may still happen.
func (c *Client) CancelOperation(ctx context.Context, request *v1.CancelOperationRequest, options ...Option) (*v1.OperationReply, error) {
	reply := &v1.OperationReply{}
	return reply, c.Command(ctx, "", kinds.Operation, subjects.Cancel, request, reply, options...)
}

// RetryOperation runs a tenant's newest operation again. With a wait it returns once that has ended.
func (c *Client) RetryOperation(ctx context.Context, request *v1.RetryOperationRequest, options ...Option) (*v1.OperationReply, error) {
	reply := &v1.OperationReply{}
	return reply, c.Command(ctx, "", kinds.Operation, subjects.Retry, request, reply, options...)
}

// WaitOperation returns an operation once it has ended, with FAILED_PRECONDITION unless it
// succeeded. Until then it shows each new status that it sees to progress, which may be nil.
// It retries through an outage of the server until the deadline of ctx or, without one, for the client's Timeout.
func (c *Client) WaitOperation(ctx context.Context, name string, progress func(*v1.OperationStatus)) (*v1.Operation, error) {
	const poll = 100 * time.Millisecond // not a watch, which a client without HTTP lacks
	ref := kinds.Operation.Ref("", name)
	_, hasDeadline := ctx.Deadline()
	for shown := uint64(0); ; {
		operation, err := Get[*v1.Operation](ctx, c, "", name)
		switch status := operation.GetStatus(); {
		case hasDeadline && apierr.Code(err) == v1.Error_UNAVAILABLE:
			err = waits.Sleep(ctx, poll)
		case err != nil:
		case status.GetState().Retriable():
			return operation, apierr.New(v1.Error_FAILED_PRECONDITION, "%s is %s: %s", ref, status.GetState(), status.GetMessage())
		case status.GetState() != v1.Operation_RUNNING:
			return operation, nil
		default:
			if version := operation.GetMetadata().GetVersion(); version != shown && progress != nil {
				shown = version
				progress(status)
			}
			err = waits.Sleep(ctx, poll)
		}
		if errors.Is(ctx.Err(), context.DeadlineExceeded) {
			return operation, apierr.New(v1.Error_DEADLINE_EXCEEDED, "the wait has run out; %s goes on", ref)
		}
		if err != nil {
			return operation, err
		}
	}
}

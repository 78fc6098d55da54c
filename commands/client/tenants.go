package client

import (
	"context"

	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/subjects"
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

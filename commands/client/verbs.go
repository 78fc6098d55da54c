package client

import (
	"context"

	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/subjects"
)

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

// CreateTemplate makes a template.
func (c *Client) CreateTemplate(ctx context.Context, tenant string, request *v1.CreateTemplateRequest, options ...Option) (*v1.TemplateReply, error) {
	reply := &v1.TemplateReply{}
	return reply, c.Command(ctx, tenant, kinds.Template, subjects.Create, request, reply, options...)
}

// DeleteTemplate removes a template that no actor uses.
func (c *Client) DeleteTemplate(ctx context.Context, tenant string, request *v1.DeleteTemplateRequest, options ...Option) (*v1.TemplateReply, error) {
	reply := &v1.TemplateReply{}
	return reply, c.Command(ctx, tenant, kinds.Template, subjects.Delete, request, reply, options...)
}

// CreateActor makes an actor, which is SUSPENDED.
func (c *Client) CreateActor(ctx context.Context, tenant string, request *v1.CreateActorRequest, options ...Option) (*v1.ActorReply, error) {
	reply := &v1.ActorReply{}
	return reply, c.Command(ctx, tenant, kinds.Actor, subjects.Create, request, reply, options...)
}

// ResumeActor wakes an actor. With a wait it returns once that is RUNNING.
func (c *Client) ResumeActor(ctx context.Context, tenant string, request *v1.ResumeActorRequest, options ...Option) (*v1.ActorReply, error) {
	reply := &v1.ActorReply{}
	return reply, c.Command(ctx, tenant, kinds.Actor, subjects.Resume, request, reply, options...)
}

// SuspendActor puts an actor to sleep. With a wait it returns once its snapshot is durable.
func (c *Client) SuspendActor(ctx context.Context, tenant string, request *v1.SuspendActorRequest, options ...Option) (*v1.ActorReply, error) {
	reply := &v1.ActorReply{}
	return reply, c.Command(ctx, tenant, kinds.Actor, subjects.Suspend, request, reply, options...)
}

// DeleteActor removes an actor and its snapshots.
func (c *Client) DeleteActor(ctx context.Context, tenant string, request *v1.DeleteActorRequest, options ...Option) (*v1.ActorReply, error) {
	reply := &v1.ActorReply{}
	return reply, c.Command(ctx, tenant, kinds.Actor, subjects.Delete, request, reply, options...)
}

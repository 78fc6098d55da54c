package client

import (
	"context"

	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/subjects"
)

// PrepareTemplate pins a template's image, if that has failed, and makes its golden snapshot again.
func (c *Client) PrepareTemplate(ctx context.Context, tenant string, request *v1.PrepareTemplateRequest, options ...Option) (*v1.TemplateReply, error) {
	reply := &v1.TemplateReply{}
	return reply, c.Command(ctx, tenant, kinds.Template, subjects.Prepare, request, reply, options...)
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

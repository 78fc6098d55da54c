package client

import (
	"context"

	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/subjects"
)

// CreateTag names a snapshot, and so keeps it.
func (c *Client) CreateTag(ctx context.Context, tenant string, request *v1.CreateTagRequest, options ...Option) (*v1.TagReply, error) {
	reply := &v1.TagReply{}
	return reply, c.Command(ctx, tenant, kinds.Tag, subjects.Create, request, reply, options...)
}

// UpdateTag changes what the request's mask names.
func (c *Client) UpdateTag(ctx context.Context, tenant string, request *v1.UpdateTagRequest, options ...Option) (*v1.TagReply, error) {
	reply := &v1.TagReply{}
	return reply, c.Command(ctx, tenant, kinds.Tag, subjects.Update, request, reply, options...)
}

// DeleteTag removes a tag. Clones that were made from it stay.
func (c *Client) DeleteTag(ctx context.Context, tenant string, request *v1.DeleteTagRequest, options ...Option) (*v1.TagReply, error) {
	reply := &v1.TagReply{}
	return reply, c.Command(ctx, tenant, kinds.Tag, subjects.Delete, request, reply, options...)
}

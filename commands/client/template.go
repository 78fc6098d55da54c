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

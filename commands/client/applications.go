package client

import (
	"context"
	"iter"

	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/subjects"
)

// CreateApplication waits, if the request says so, until the application is READY.
func (c *Client) CreateApplication(ctx context.Context, tenant string, request *v1.CreateApplicationRequest, options ...Option) (*v1.ApplicationReply, error) {
	reply := &v1.ApplicationReply{}
	return reply, c.Command(ctx, tenant, kinds.Application, subjects.Create, request, reply, options...)
}

// UpdateApplication replaces the spec, the labels and annotations, or both.
func (c *Client) UpdateApplication(ctx context.Context, tenant string, request *v1.UpdateApplicationRequest, options ...Option) (*v1.ApplicationReply, error) {
	reply := &v1.ApplicationReply{}
	return reply, c.Command(ctx, tenant, kinds.Application, subjects.Update, request, reply, options...)
}

// DeleteApplication leaves the components as they are.
func (c *Client) DeleteApplication(ctx context.Context, tenant string, request *v1.DeleteApplicationRequest, options ...Option) (*v1.ApplicationReply, error) {
	reply := &v1.ApplicationReply{}
	return reply, c.Command(ctx, tenant, kinds.Application, subjects.Delete, request, reply, options...)
}

// Components yields each page of an application's components, by kind and name. A page may be empty before the last.
func (c *Client) Components(ctx context.Context, tenant string, request *v1.ComponentsRequest) iter.Seq2[Page[*v1.Component], error] {
	return pages[*v1.Component](request.GetPageToken(), func(token string) (list, error) {
		reply := &v1.ComponentList{}
		return reply, c.Query(ctx, tenant, kinds.Application, subjects.Components, &v1.ComponentsRequest{
			Name: request.GetName(), PageSize: request.GetPageSize(), PageToken: token, State: request.GetState(),
		}, reply)
	})
}

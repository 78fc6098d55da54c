package client

import (
	"context"

	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/subjects"
)

// DrainWorker has a worker take nothing new, and suspends its actors. With a wait it returns once it is DRAINED.
func (c *Client) DrainWorker(ctx context.Context, request *v1.DrainWorkerRequest, options ...Option) (*v1.WorkerReply, error) {
	reply := &v1.WorkerReply{}
	return reply, c.Command(ctx, "", kinds.Worker, subjects.Drain, request, reply, options...)
}

// ResumeWorker ends a drain.
func (c *Client) ResumeWorker(ctx context.Context, request *v1.ResumeWorkerRequest, options ...Option) (*v1.WorkerReply, error) {
	reply := &v1.WorkerReply{}
	return reply, c.Command(ctx, "", kinds.Worker, subjects.Resume, request, reply, options...)
}

// DeleteWorker forgets a worker that is OFFLINE or LOST.
func (c *Client) DeleteWorker(ctx context.Context, request *v1.DeleteWorkerRequest, options ...Option) (*v1.WorkerReply, error) {
	reply := &v1.WorkerReply{}
	return reply, c.Command(ctx, "", kinds.Worker, subjects.Delete, request, reply, options...)
}

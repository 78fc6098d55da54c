package client

import (
	"context"

	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/subjects"
)

// CreateExecutable starts a run. With a wait it returns once that is RUNNING or has ended; one that
// is FAILED_TO_START is no error, so look at its state.
func (c *Client) CreateExecutable(ctx context.Context, tenant string, request *v1.CreateExecutableRequest, options ...Option) (*v1.ExecutableReply, error) {
	reply := &v1.ExecutableReply{}
	return reply, c.Command(ctx, tenant, kinds.Executable, subjects.Create, request, reply, options...)
}

// UpdateExecutable replaces a run's spec, or its labels and annotations.
func (c *Client) UpdateExecutable(ctx context.Context, tenant string, request *v1.UpdateExecutableRequest, options ...Option) (*v1.ExecutableReply, error) {
	reply := &v1.ExecutableReply{}
	return reply, c.Command(ctx, tenant, kinds.Executable, subjects.Update, request, reply, options...)
}

// StopExecutable ends a run. With a wait it returns once all its processes are gone.
func (c *Client) StopExecutable(ctx context.Context, tenant string, request *v1.StopExecutableRequest, options ...Option) (*v1.ExecutableReply, error) {
	reply := &v1.ExecutableReply{}
	return reply, c.Command(ctx, tenant, kinds.Executable, subjects.Stop, request, reply, options...)
}

// DeleteExecutable stops a run, and removes it and its logs.
func (c *Client) DeleteExecutable(ctx context.Context, tenant string, request *v1.DeleteExecutableRequest, options ...Option) (*v1.ExecutableReply, error) {
	reply := &v1.ExecutableReply{}
	return reply, c.Command(ctx, tenant, kinds.Executable, subjects.Delete, request, reply, options...)
}

// CreateReplicaSet makes a replica set. With a wait it returns once that is STEADY.
func (c *Client) CreateReplicaSet(ctx context.Context, tenant string, request *v1.CreateReplicaSetRequest, options ...Option) (*v1.ReplicaSetReply, error) {
	reply := &v1.ReplicaSetReply{}
	return reply, c.Command(ctx, tenant, kinds.ReplicaSet, subjects.Create, request, reply, options...)
}

// UpdateReplicaSet replaces a set's spec, or its labels and annotations.
func (c *Client) UpdateReplicaSet(ctx context.Context, tenant string, request *v1.UpdateReplicaSetRequest, options ...Option) (*v1.ReplicaSetReply, error) {
	reply := &v1.ReplicaSetReply{}
	return reply, c.Command(ctx, tenant, kinds.ReplicaSet, subjects.Update, request, reply, options...)
}

// ScaleReplicaSet sets the number of replicas. With a wait it returns once the set is STEADY.
func (c *Client) ScaleReplicaSet(ctx context.Context, tenant string, request *v1.ScaleReplicaSetRequest, options ...Option) (*v1.ReplicaSetReply, error) {
	reply := &v1.ReplicaSetReply{}
	return reply, c.Command(ctx, tenant, kinds.ReplicaSet, subjects.Scale, request, reply, options...)
}

// DeleteReplicaSet removes a set and all its replicas.
func (c *Client) DeleteReplicaSet(ctx context.Context, tenant string, request *v1.DeleteReplicaSetRequest, options ...Option) (*v1.ReplicaSetReply, error) {
	reply := &v1.ReplicaSetReply{}
	return reply, c.Command(ctx, tenant, kinds.ReplicaSet, subjects.Delete, request, reply, options...)
}

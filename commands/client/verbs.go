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

// PauseActor freezes a running actor, which frees its slot and keeps its memory.
func (c *Client) PauseActor(ctx context.Context, tenant string, request *v1.PauseActorRequest, options ...Option) (*v1.ActorReply, error) {
	reply := &v1.ActorReply{}
	return reply, c.Command(ctx, tenant, kinds.Actor, subjects.Pause, request, reply, options...)
}

// RevertActor ends an actor's program and drops all that is newer than a snapshot.
func (c *Client) RevertActor(ctx context.Context, tenant string, request *v1.RevertActorRequest, options ...Option) (*v1.ActorReply, error) {
	reply := &v1.ActorReply{}
	return reply, c.Command(ctx, tenant, kinds.Actor, subjects.Revert, request, reply, options...)
}

// UpdateActor changes what the request's mask names.
func (c *Client) UpdateActor(ctx context.Context, tenant string, request *v1.UpdateActorRequest, options ...Option) (*v1.ActorReply, error) {
	reply := &v1.ActorReply{}
	return reply, c.Command(ctx, tenant, kinds.Actor, subjects.Update, request, reply, options...)
}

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

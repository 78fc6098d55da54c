package client

import (
	"context"

	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/subjects"
)

// HoldActor wakes an actor and keeps it awake for a time. With a wait it returns once that is RUNNING.
func (c *Client) HoldActor(ctx context.Context, tenant string, request *v1.HoldActorRequest, options ...Option) (*v1.ActorReply, error) {
	reply := &v1.ActorReply{}
	return reply, c.Command(ctx, tenant, kinds.Actor, subjects.Hold, request, reply, options...)
}

// ReleaseActor ends one of an actor's holds, or all of them.
func (c *Client) ReleaseActor(ctx context.Context, tenant string, request *v1.ReleaseActorRequest, options ...Option) (*v1.ActorReply, error) {
	reply := &v1.ActorReply{}
	return reply, c.Command(ctx, tenant, kinds.Actor, subjects.Release, request, reply, options...)
}

// ScheduleActor sets or clears an actor's wake time and its time to live.
func (c *Client) ScheduleActor(ctx context.Context, tenant string, request *v1.ScheduleActorRequest, options ...Option) (*v1.ActorReply, error) {
	reply := &v1.ActorReply{}
	return reply, c.Command(ctx, tenant, kinds.Actor, subjects.Schedule, request, reply, options...)
}

// SnapshotActor saves an actor's state and lets it go on. With a wait it returns once that is durable.
func (c *Client) SnapshotActor(ctx context.Context, tenant string, request *v1.SnapshotActorRequest, options ...Option) (*v1.ActorReply, error) {
	reply := &v1.ActorReply{}
	return reply, c.Command(ctx, tenant, kinds.Actor, subjects.Snapshot, request, reply, options...)
}

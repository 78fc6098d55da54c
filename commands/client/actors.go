package client

import (
	"context"

	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/subjects"
)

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

// RestartActor saves an actor and starts its program afresh. With a wait it returns once that is RUNNING.
func (c *Client) RestartActor(ctx context.Context, tenant string, request *v1.RestartActorRequest, options ...Option) (*v1.ActorReply, error) {
	reply := &v1.ActorReply{}
	return reply, c.Command(ctx, tenant, kinds.Actor, subjects.Restart, request, reply, options...)
}

// UpgradeActors starts a roll-out. The reply has its operation, which WaitOperation follows.
func (c *Client) UpgradeActors(ctx context.Context, tenant string, request *v1.UpgradeActorsRequest, options ...Option) (*v1.ActorReply, error) {
	reply := &v1.ActorReply{}
	return reply, c.Command(ctx, tenant, kinds.Actor, subjects.Upgrade, request, reply, options...)
}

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

// SnapshotActor saves an actor's state in a snapshot that stays until it is deleted, and lets it go on. With a wait it returns once that is durable.
func (c *Client) SnapshotActor(ctx context.Context, tenant string, request *v1.SnapshotActorRequest, options ...Option) (*v1.ActorReply, error) {
	reply := &v1.ActorReply{}
	return reply, c.Command(ctx, tenant, kinds.Actor, subjects.Snapshot, request, reply, options...)
}

// ForkActor makes an actor with another's state, and leaves that one as it is. With a wait it returns once the fork has its snapshot.
func (c *Client) ForkActor(ctx context.Context, tenant string, request *v1.ForkActorRequest, options ...Option) (*v1.ActorReply, error) {
	reply := &v1.ActorReply{}
	return reply, c.Command(ctx, tenant, kinds.Actor, subjects.Fork, request, reply, options...)
}

// SalvageActor saves data that a worker has set aside as a snapshot. With a wait it returns once that is durable.
func (c *Client) SalvageActor(ctx context.Context, tenant string, request *v1.SalvageActorRequest, options ...Option) (*v1.ActorReply, error) {
	reply := &v1.ActorReply{}
	return reply, c.Command(ctx, tenant, kinds.Actor, subjects.Salvage, request, reply, options...)
}

// DeleteSnapshot erases a snapshot that its actor only keeps to go back to.
func (c *Client) DeleteSnapshot(ctx context.Context, tenant string, request *v1.DeleteSnapshotRequest, options ...Option) (*v1.SnapshotReply, error) {
	reply := &v1.SnapshotReply{}
	return reply, c.Command(ctx, tenant, kinds.Snapshot, subjects.Delete, request, reply, options...)
}

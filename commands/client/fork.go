package client

import (
	"context"
	"errors"

	"google.golang.org/protobuf/proto"

	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/subjects"
)

// ForkActor makes an actor with another's state. Unless the request names a snapshot, a
// parent with unsaved state is suspended for a new one, and resumed if it was running.
// The request's wait bounds each of those steps. The options are for the fork itself.
func (c *Client) ForkActor(ctx context.Context, tenant string, request *v1.ForkActorRequest, options ...Option) (*v1.ActorReply, error) {
	reply := &v1.ActorReply{}
	// The server checks this last, so nothing is suspended for a fork that would be refused.
	err := c.Command(ctx, tenant, kinds.Actor, subjects.Fork, request, reply, options...)
	if fields := apierr.From(err).GetFields(); apierr.Code(err) != v1.Error_FAILED_PRECONDITION || len(fields) == 0 || request.GetWait().AsDuration() == 0 {
		return reply, err
	}
	parent, err := Get[*v1.Actor](ctx, c, tenant, request.GetFrom())
	if err != nil {
		return reply, err
	}
	saved, err := c.SuspendActor(ctx, tenant, &v1.SuspendActorRequest{Name: request.GetFrom(), Wait: request.GetWait(), KeepHolds: true})
	if err != nil {
		return reply, err
	}
	pinned := proto.CloneOf(request)
	pinned.Snapshot = saved.GetActor().GetStatus().GetLatestSnapshot()
	err = c.Command(ctx, tenant, kinds.Actor, subjects.Fork, pinned, reply, options...)
	if parent.GetStatus().GetGoal() == v1.Actor_RUNNING {
		_, notResumed := c.ResumeActor(ctx, tenant, &v1.ResumeActorRequest{Name: request.GetFrom(), Wait: request.GetWait()})
		err = errors.Join(err, notResumed)
	}
	return reply, err
}

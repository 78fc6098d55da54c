package client

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/google/uuid"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/subjects"
	"github.com/roost/roost/proto/sys/waits"
)

func (c *Client) toPool(ctx context.Context, tenant string, verb subjects.Verb, request proto.Message, options []Option) (*v1.PoolReply, error) {
	reply := &v1.PoolReply{}
	return reply, c.Command(ctx, tenant, kinds.Pool, verb, request, reply, options...)
}

func (c *Client) toItem(ctx context.Context, tenant string, verb subjects.Verb, request proto.Message, options []Option) (*v1.ItemReply, error) {
	reply := &v1.ItemReply{}
	return reply, c.Command(ctx, tenant, kinds.Item, verb, request, reply, options...)
}

// CreatePool makes a pool.
func (c *Client) CreatePool(ctx context.Context, tenant string, request *v1.CreatePoolRequest, options ...Option) (*v1.PoolReply, error) {
	return c.toPool(ctx, tenant, subjects.Create, request, options)
}

// UpdatePool replaces the spec, the labels and annotations, or both.
func (c *Client) UpdatePool(ctx context.Context, tenant string, request *v1.UpdatePoolRequest, options ...Option) (*v1.PoolReply, error) {
	return c.toPool(ctx, tenant, subjects.Update, request, options)
}

// DeletePool begins a pool's deletion. With a wait it returns once the pool is gone.
func (c *Client) DeletePool(ctx context.Context, tenant string, request *v1.DeletePoolRequest, options ...Option) (*v1.PoolReply, error) {
	return c.toPool(ctx, tenant, subjects.Delete, request, options)
}

// DeleteItem takes an item out of its pool. With a wait it returns once the item is gone.
func (c *Client) DeleteItem(ctx context.Context, tenant string, request *v1.DeleteItemRequest, options ...Option) (*v1.ItemReply, error) {
	return c.toItem(ctx, tenant, subjects.Delete, request, options)
}

// CreateItem adds an item to a pool.
func (c *Client) CreateItem(ctx context.Context, tenant string, request *v1.CreateItemRequest, options ...Option) (*v1.ItemReply, error) {
	return c.toItem(ctx, tenant, subjects.Create, request, options)
}

// Renew is a lease's heartbeat. ABORTED or NOT_FOUND means that the lease is lost.
func (c *Client) Renew(ctx context.Context, tenant string, request *v1.RenewItemRequest, options ...Option) (*v1.ItemReply, error) {
	return c.toItem(ctx, tenant, subjects.Renew, request, options)
}

// Release ends a lease.
func (c *Client) Release(ctx context.Context, tenant string, request *v1.ReleaseItemRequest, options ...Option) (*v1.ItemReply, error) {
	return c.toItem(ctx, tenant, subjects.Release, request, options)
}

const (
	// A long wait is a series of short requests, so that a caller who has died soon drops out of the queue.
	acquireRound = 20 * time.Second
	// leaveTimeout bounds giving up a place, and an item that came too late.
	leaveTimeout = 10 * time.Second
)

// Acquire leases an item of a pool, and waits for one as long as the request says, without limit,
// also while the server is away or overloaded. If ctx ends first, it leaves the queue and holds nothing.
// After a refusal it keeps its place only if the request has an id.
func (c *Client) Acquire(ctx context.Context, tenant string, request *v1.AcquirePoolRequest, options ...Option) (*v1.PoolReply, error) {
	command := call{id: uuid.NewString()}
	for _, option := range options {
		option(&command)
	}
	queued := proto.CloneOf(request)
	queued.RequestId = cmp.Or(request.GetRequestId(), command.id)

	// A round that was cut short here could still be served there.
	steady, abandon := context.WithCancel(context.WithoutCancel(ctx))
	defer abandon()
	leave := func() {
		// If the server does not answer, the queue entry expires by itself.
		_, _ = c.toPool(steady, tenant, subjects.Cancel, &v1.CancelPoolRequest{Name: request.GetName(), RequestId: queued.GetRequestId(), Phase: request.GetPhase()}, nil)
	}
	defer context.AfterFunc(ctx, func() {
		defer time.AfterFunc(leaveTimeout, abandon).Stop()
		// The cancel is repeated, since it may reach the server before the request that it is to end.
		for leave(); waits.Sleep(steady, 100*time.Millisecond) == nil; {
			leave()
		}
	})()

	for giveUp := time.Now().Add(request.GetWait().AsDuration()); ; {
		round, began := min(acquireRound, max(0, time.Until(giveUp))), time.Now()
		queued.Wait = durationpb.New(round)
		reply, err := c.toPool(steady, tenant, subjects.Acquire, queued, []Option{WithCommandID(command.id)})
		refused := apierr.Code(err) == v1.Error_RESOURCE_EXHAUSTED
		switch item := reply.GetItem(); {
		case ctx.Err() != nil && err == nil:
			_, err = c.Release(steady, tenant, &v1.ReleaseItemRequest{Name: item.GetMetadata().GetName(), Fence: item.GetStatus().GetFence(), Dest: cmp.Or(request.GetPhase(), v1.PhaseFree)})
			return &v1.PoolReply{}, errors.Join(ctx.Err(), err)
		case ctx.Err() != nil:
			leave()
			return reply, ctx.Err()
		case (refused || apierr.Code(err) == v1.Error_UNAVAILABLE) && time.Now().Before(giveUp):
			// An overloaded server refuses at once, and is not asked again at once. If ctx ends, the next round sees that.
			_ = waits.Sleep(ctx, min(backoff.Max-time.Since(began), time.Until(giveUp)))
			continue
		case refused && request.GetRequestId() == "":
			leave()
		}
		return reply, err
	}
}

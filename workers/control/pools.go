package control

import (
	"context"
	"time"

	"go.uber.org/zap"
	"google.golang.org/protobuf/proto"

	"github.com/roost/roost/projections"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/subjects"
)

// Caller sends a command and fills in its reply.
type Caller interface {
	Call(ctx context.Context, ref kinds.Ref, verb subjects.Verb, request, reply proto.Message) error
}

// Pools is what the controllers of pools work with.
type Pools struct {
	Env
	Caller Caller
	// Tail returns the last lines of an executable's output.
	Tail func(ctx context.Context, run kinds.Ref, source v1.LogsRequest_Source, lines int) (string, error)
	// MaxJobs bounds the jobs of all pools together.
	MaxJobs int
}

// upkeepSpacing lets a busy pool's many events share one reconciliation.
const upkeepSpacing = 20 * time.Millisecond

// RunReconciler reconciles each pool when it, one of its items or one of its actors changes, and when
// it asks for that, until ctx ends.
func (p Pools) RunReconciler(ctx context.Context) error {
	pools := scope{objectFor: p.poolAffected, atStart: inState(kinds.Pool, kinds.Pool.States()...).atStart}
	return p.reconcileEach(ctx, pools, func(ctx context.Context, ref kinds.Ref) (time.Time, error) {
		reply, err := p.ask(ctx, ref, subjects.Reconcile)
		if err != nil || reply.GetMore() {
			return time.Time{}, err // its events bring the next step
		}
		time.Sleep(upkeepSpacing)
		return dueTime(reply), nil
	})
}

// poolAffected also logs a pool's warnings.
func (p Pools) poolAffected(event projections.Applied) (kinds.Ref, bool) {
	if warned, ok := event.Event.(*v1.PoolWarned); ok && warned.GetWarning() != "" {
		p.Logger.Warn("a pool needs attention", zap.Stringer("pool", event.Ref), zap.String("warning", warned.GetWarning()))
	}
	switch object := event.Object.(type) {
	case *v1.Item:
		return kinds.Pool.Ref(event.Ref.Tenant, object.GetSpec().GetPool()), true
	case *v1.Actor:
		name := object.GetMetadata().GetAnnotations()[v1.PoolLabel]
		return kinds.Pool.Ref(event.Ref.Tenant, name), name != "" && kinds.Pool.CheckName(name) == nil
	default:
		return event.Ref, event.Ref.Kind == kinds.Pool && !event.Deleted
	}
}

func (p Pools) ask(ctx context.Context, pool kinds.Ref, verb subjects.Verb) (*v1.PoolReply, error) {
	reply := &v1.PoolReply{}
	return reply, unlessGone(p.Caller.Call(ctx, pool, verb, &v1.ReconcilePoolRequest{Name: pool.Name}, reply))
}

func dueTime(reply *v1.PoolReply) time.Time {
	if reply.GetDueTime() == nil {
		return time.Time{}
	}
	return reply.GetDueTime().AsTime()
}

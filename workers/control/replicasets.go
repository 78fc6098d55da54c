package control

import (
	"context"
	"time"

	"github.com/roost/roost/projections"
	"github.com/roost/roost/projections/views"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/subjects"
)

// RunReplicaSets reconciles each set when it or one of its replicas changes, and when
// a restart is due, until ctx ends.
func (e Env) RunReplicaSets(ctx context.Context) error {
	return e.reconcileEach(ctx, scope{
		objectFor: func(event projections.Applied) (kinds.Ref, bool) {
			run, _ := event.Object.(*v1.Executable)
			if replica := run.GetStatus().GetReplica(); replica != nil {
				return kinds.ReplicaSet.Ref(event.Ref.Tenant, replica.GetSet()), true
			}
			return event.Ref, event.Ref.Kind == kinds.ReplicaSet && !event.Deleted
		},
		atStart: inState(kinds.ReplicaSet, kinds.ReplicaSet.States()...).atStart,
	}, e.reconcile)
}

func (e Env) reconcile(ctx context.Context, ref kinds.Ref) (again time.Time, err error) {
	if err := e.Sender.Send(ctx, ref.Tenant, ref.Kind, subjects.Reconcile, &v1.ReconcileReplicaSetRequest{Name: ref.Name}); err != nil {
		return time.Time{}, unlessGone(err)
	}
	err = e.Store.Read(func(s views.State) {
		set := s.ReplicaSet(ref.Tenant, ref.Name).GetStatus()
		if due := set.GetNextRestartTime(); due != nil && set.GetState() != v1.ReplicaSet_DELETING {
			again = due.AsTime()
		}
	})
	return again, err
}

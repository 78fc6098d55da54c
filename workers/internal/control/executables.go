package control

import (
	"context"
	"slices"
	"time"

	"github.com/roost/roost/projections"
	"github.com/roost/roost/projections/views"
	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/selector"
	"github.com/roost/roost/proto/subjects"
)

// RunExecutablePlacer finds workers for the runs that have none, oldest first, until ctx ends.
func (e Env) RunExecutablePlacer(ctx context.Context) error {
	return e.repeat(ctx, func(event projections.Applied) bool {
		run, isRun := event.Object.(*v1.Executable)
		return event.Ref.Kind == kinds.Worker || event.Type == "TenantUpdated" || isRun && (run.GetStatus().GetWorker() == "" || run.GetStatus().GetState().Ended())
	}, e.placeRuns)
}

func (e Env) placeRuns(ctx context.Context) (time.Time, error) {
	var waiting []*v1.Executable
	if err := e.Store.Read(func(s views.State) { waiting = s.UnplacedExecutables() }); err != nil {
		return time.Time{}, err
	}
	slices.SortStableFunc(waiting, func(a, b *v1.Executable) int {
		return a.GetMetadata().GetCreateTime().AsTime().Compare(b.GetMetadata().GetCreateTime().AsTime())
	})
	var again time.Time
	// A run that finds no worker holds up only those that need the same of one.
	refused := map[workerNeed]bool{}
	for _, run := range waiting {
		ref, need := kinds.RefOf(run), needOf(run.GetSpec())
		if refused[need] {
			continue
		}
		err := unlessGone(e.Sender.Send(ctx, ref.Tenant, ref.Kind, subjects.Place, &v1.PlaceExecutableRequest{Name: ref.Name}))
		if apierr.Code(err) == v1.Error_RESOURCE_EXHAUSTED {
			// An overloaded writer refuses as full workers do, and no change follows that.
			refused[need], again = true, time.Now().Add(5*time.Second)
		} else if err != nil {
			return time.Time{}, err
		}
	}
	return again, nil
}

type workerNeed struct {
	selector string
	sandbox  bool
}

func needOf(spec *v1.ExecutableSpec) workerNeed {
	return workerNeed{selector.OfWorkers(spec.GetWorkerSelector()).String(), spec.NeedsSandbox()}
}

// RunReplicaSets reconciles each set when it or one of its replicas changes, and when
// a restart is due, until ctx ends.
func (e Env) RunReplicaSets(ctx context.Context) error {
	return e.drive(ctx, scope{
		concerns: func(event projections.Applied) (kinds.Ref, bool) {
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

package control

import (
	"context"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/roost/roost/projections"
	"github.com/roost/roost/projections/views"
	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/subjects"
	"github.com/roost/roost/proto/syntax/selector"
)

// RunExecutablePlacer finds workers for the runs that have none, oldest first, until ctx ends.
func (e Env) RunExecutablePlacer(ctx context.Context) error {
	return e.repeat(ctx, func(event projections.Applied) bool {
		run, isRun := event.Object.(*v1.Executable)
		actor, isActor := event.Object.(*v1.Actor)
		freesCapacity := isActor && event.Type != "ActorCreated" && !actor.GetStatus().GetHoldsSlot()
		return event.Ref.Kind == kinds.Worker || event.Type == "TenantUpdated" || freesCapacity || isRun && (run.GetStatus().GetWorker() == "" || run.GetStatus().GetState().Ended())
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
		ref, need := kinds.RefOf(run), needOf(run)
		if refused[need] {
			continue
		}
		err := unlessGone(e.Sender.Send(ctx, ref.Tenant, ref.Kind, subjects.Place, &v1.PlaceExecutableRequest{Name: ref.Name}))
		if apierr.Code(err) == v1.Error_RESOURCE_EXHAUSTED {
			// An overloaded writer refuses as full workers do, and no change follows that.
			refused[need], again = true, e.Store.Now().Add(5*time.Second)
		} else if err != nil {
			return time.Time{}, err
		}
	}
	return again, nil
}

type workerNeed struct {
	// Tenants differ in their workers and their quotas.
	tenant   string
	selector string
	sandbox  bool
}

func needOf(run *v1.Executable) workerNeed {
	spec := run.GetSpec()
	return workerNeed{run.GetMetadata().GetTenant(), selector.OfWorkers(spec.GetWorkerSelector()).String(), spec.NeedsSandbox()}
}

// RunExecutableTimers ends overlong waits and deletes old runs, until ctx ends. The
// timers are in the views, so a run that only waits to be deleted takes no memory.
func (e Env) RunExecutableTimers(ctx context.Context) error {
	return e.repeat(ctx, func(event projections.Applied) bool {
		run, _ := event.Object.(*v1.Executable)
		return run.GetStatus().GetPendingDeadline() != nil || run.GetStatus().GetCollectTime() != nil
	}, e.expireDue)
}

func (e Env) expireDue(ctx context.Context) (next time.Time, err error) {
	timers, err := e.Store.Timers(kinds.Executable, maxSteps)
	if err != nil || len(timers) == 0 {
		return time.Time{}, err
	}
	var sends errgroup.Group
	for _, timer := range timers {
		if ref := timer.Ref; !timer.Due.After(e.Store.Now()) {
			sends.Go(func() error {
				return unlessGone(e.Sender.Send(ctx, ref.Tenant, ref.Kind, subjects.Expire, &v1.ExpireExecutableRequest{Name: ref.Name}))
			})
		}
	}
	return timers[0].Due, sends.Wait()
}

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
	"github.com/roost/roost/proto/subjects"
	"github.com/roost/roost/proto/syntax/selector"
)

// RunExecutablePlacer finds workers for the runs that have none, oldest first, until ctx ends.
func (e Env) RunExecutablePlacer(ctx context.Context) error {
	return runPasses(ctx, e.Store, e.Logger, mayLetARunStart, e.placeRuns)
}

// mayLetARunStart reports whether an event adds a run that waits, or frees capacity or quota for one.
func mayLetARunStart(event projections.Applied) bool {
	switch object := event.Object.(type) {
	case *v1.Executable:
		return object.GetStatus().GetWorker() == "" || object.GetStatus().GetState().Ended()
	case *v1.Actor:
		return event.Type != "ActorCreated" && !object.GetStatus().GetHoldsSlot()
	default:
		return event.Ref.Kind == kinds.Worker || event.Type == "TenantUpdated"
	}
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
			// An overloaded writer refuses with the same code as full workers do, and no event tells when that is over.
			refused[need], again = true, e.Store.Now().Add(5*time.Second)
		} else if err != nil {
			return time.Time{}, err
		}
	}
	return again, nil
}

// workerNeed is equal for runs that fit the same workers.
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

package control

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/roost/roost/projections"
	"github.com/roost/roost/projections/views"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/subjects"
)

// candidate is a pool that has items waiting for a job.
type candidate struct {
	ref     kinds.Ref
	running int
	// lastStart is when it last started one, as a count of all starts.
	lastStart uint64
}

// jobScheduler shares the jobs that may run at once among the pools.
type jobScheduler struct {
	Pools
	lastStarts map[kinds.Ref]uint64
	starts     uint64
}

// RunJobScheduler starts jobs, until ctx ends. The pool that has the fewest running goes
// first, and of those the one that has waited longest, so no backlog starves another pool.
func (p Pools) RunJobScheduler(ctx context.Context) error {
	s := &jobScheduler{Pools: p}
	return runPasses(ctx, p.Store, p.Logger, func(event projections.Applied) bool {
		item, isItem := event.Object.(*v1.Item)
		return event.Ref.Kind == kinds.Pool || isItem && !item.GetStatus().Leased()
	}, s.pass)
}

func (s *jobScheduler) pass(ctx context.Context) (next time.Time, err error) {
	candidates, free, err := s.candidates()
	for err == nil && free > 0 && len(candidates) > 0 {
		slices.SortStableFunc(candidates, func(a, b candidate) int {
			return cmp.Or(cmp.Compare(a.running, b.running), cmp.Compare(a.lastStart, b.lastStart))
		})
		first := &candidates[0]
		var reply *v1.PoolReply
		reply, err = s.ask(ctx, first.ref, subjects.Tend)
		if started := reply.GetMore(); started {
			free--
			s.starts++
			first.running++
			first.lastStart, s.lastStarts[first.ref] = s.starts, s.starts
			continue
		}
		if due := dueTime(reply); next.IsZero() || !due.IsZero() && due.Before(next) {
			next = due
		}
		candidates = candidates[1:]
	}
	return next, err
}

// candidates also returns how many more jobs may start.
func (s *jobScheduler) candidates() (candidates []candidate, free int, err error) {
	lastStarts := map[kinds.Ref]uint64{} // made anew, so that deleted pools are forgotten
	err = s.Store.Read(func(state views.State) {
		free = s.MaxJobs - state.CountChores()
		for _, ref := range state.PoolsWithChores() {
			lastStarts[ref] = s.lastStarts[ref]
			if state.CountItems(ref, views.Idle(v1.PhaseDirty))+state.CountItems(ref, views.ToBeDeletedItems) > 0 {
				running := state.CountItems(ref, views.ChoreItems)
				candidates = append(candidates, candidate{ref: ref, running: running, lastStart: lastStarts[ref]})
			}
		}
	})
	s.lastStarts = lastStarts
	return candidates, free, err
}

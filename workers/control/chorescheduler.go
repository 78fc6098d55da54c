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

// bidder is a pool that has items waiting for a chore.
type bidder struct {
	ref     kinds.Ref
	running int
	// turn is when it last started one, as a count of all starts.
	turn uint64
}

// scheduler shares out the chores that may run at once.
type scheduler struct {
	Pools
	turns  map[kinds.Ref]uint64
	starts uint64
}

// RunChoreScheduler starts chores, until ctx ends. The pool that has the fewest running goes
// first, and of those the one that has waited longest, so no backlog starves another pool.
func (p Pools) RunChoreScheduler(ctx context.Context) error {
	s := &scheduler{Pools: p}
	return p.repeat(ctx, func(event projections.Applied) bool {
		item, isItem := event.Object.(*v1.Item)
		return event.Ref.Kind == kinds.Pool || isItem && !item.GetStatus().Leased()
	}, s.pass)
}

func (s *scheduler) pass(ctx context.Context) (next time.Time, err error) {
	bidders, room, err := s.bids()
	for err == nil && room > 0 && len(bidders) > 0 {
		slices.SortStableFunc(bidders, func(a, b bidder) int { return cmp.Or(cmp.Compare(a.running, b.running), cmp.Compare(a.turn, b.turn)) })
		first := &bidders[0]
		var reply *v1.PoolReply
		if reply, err = s.ask(ctx, first.ref, subjects.Tend); reply.GetMore() {
			s.starts, room = s.starts+1, room-1
			first.running, first.turn, s.turns[first.ref] = first.running+1, s.starts, s.starts
			continue
		}
		if due := dueTime(reply); next.IsZero() || !due.IsZero() && due.Before(next) {
			next = due
		}
		bidders = bidders[1:]
	}
	return next, err
}

func (s *scheduler) bids() (bidders []bidder, room int, err error) {
	turns := map[kinds.Ref]uint64{} // anew, so that deleted pools are forgotten
	err = s.Store.Read(func(state views.State) {
		room = s.MaxChores - state.CountChores()
		for _, ref := range state.TendedPools() {
			turns[ref] = s.turns[ref]
			if state.CountItems(ref, views.Idle(v1.PhaseDirty))+state.CountItems(ref, views.DoomedItems) > 0 {
				bidders = append(bidders, bidder{ref: ref, running: state.CountItems(ref, views.ChoreItems), turn: turns[ref]})
			}
		}
	})
	s.turns = turns
	return bidders, room, err
}

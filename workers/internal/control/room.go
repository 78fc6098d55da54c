package control

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/roost/roost/projections/views"
	v1 "github.com/roost/roost/proto/roost/v1"
)

// askTimeout is how long a worker that hangs may hold up the others' turn.
const askTimeout = 250 * time.Millisecond

// room is what one pass knows of the full workers.
type room struct {
	// freeing counts the slots that will be free soon, and are not yet meant for anyone.
	freeing map[string]int
	idle    map[string][]*v1.IdleActors_Entry
}

// makeRoom has one idle actor go to sleep for each waiting one that no slot is coming
// free for: the least recently used of all on the workers that would do.
func (p *placer) makeRoom(ctx context.Context, waiting []waitingActor) {
	r := room{freeing: map[string]int{}, idle: map[string][]*v1.IdleActors_Entry{}}
	choices := map[string][][]string{}
	// In one read, or a slot that came free between two would be counted by neither.
	if p.Store.Read(func(s views.State) {
		for _, w := range waiting {
			if _, known := choices[w.need]; !known {
				choices[w.need] = w.verdict(s).Full
				for _, worker := range slices.Concat(choices[w.need]...) {
					r.freeing[worker] = s.FreeingSlots(worker)
				}
			}
		}
	}) != nil {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, 2*askTimeout)
	defer cancel()
	p.askForIdle(ctx, &r)
	var evictions sync.WaitGroup
	for _, w := range waiting {
		if worker, victim := r.take(choices[w.need]); victim != nil {
			if in := p.ingress(worker); in != nil {
				// After a refusal the next look finds another.
				evictions.Go(func() { _ = in.Evict(ctx, victim.GetUid(), victim.GetAttempt()) })
			}
		}
	}
	evictions.Wait()
}

func (p *placer) askForIdle(ctx context.Context, r *room) {
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	var (
		asks sync.WaitGroup
		mu   sync.Mutex
	)
	for worker := range r.freeing {
		if in := p.ingress(worker); in != nil {
			asks.Go(func() {
				idle, _ := in.IdleActors(ctx) // then it has none to offer
				mu.Lock()
				defer mu.Unlock()
				r.idle[worker] = idle.GetEntries()
			})
		}
	}
	asks.Wait()
}

// take returns no victim if a slot is coming free anyway, or none is idle.
func (r *room) take(choices [][]string) (worker string, victim *v1.IngressCall_Attempt) {
	for _, group := range choices {
		if i := slices.IndexFunc(group, func(worker string) bool { return r.freeing[worker] > 0 }); i >= 0 {
			r.freeing[group[i]]--
			return "", nil
		}
		var longest *v1.IdleActors_Entry
		for _, candidate := range group {
			if idle := r.idle[candidate]; len(idle) > 0 && (longest == nil || idle[0].GetIdle().AsDuration() > longest.GetIdle().AsDuration()) {
				worker, longest = candidate, idle[0]
			}
		}
		if longest != nil {
			r.idle[worker] = r.idle[worker][1:]
			return worker, longest.GetAttempt()
		}
	}
	return "", nil
}

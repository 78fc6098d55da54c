package placement

import (
	"fmt"
	"math"

	v1 "github.com/roost/roost/proto/roost/v1"
)

// candidates is what a scan of the active workers found for one actor.
type candidates struct {
	// best is the preferred worker among those that have room, or nil.
	best *v1.Worker
	// full are the suitable workers that have no room, and short is how much capacity each of them lacks.
	full  []string
	short map[string]*v1.Resources
	// eligible counts the suitable workers, and slots their slots.
	eligible, slots int
	// furthest is the highest test that any worker reached.
	furthest filter
	// lacking is what a worker lacks to restore the actor's memory.
	lacking string
}

// scan tests and scores each active worker. Last is where the actor last ran, and dataWorker has its newest data.
func (n needs) scan(state Reads, last, dataWorker string) (found candidates) {
	bestScore := 0
	for _, worker := range state.ActiveWorkers() {
		failed := n.firstFailed(worker, dataWorker)
		if failed == fitsMemory {
			found.lacking = worker.GetSpec().GetSandbox().Lacks(n.memory)
		}
		found.furthest = max(found.furthest, failed)
		if failed != passed {
			continue
		}
		name, slots := worker.GetMetadata().GetName(), int(worker.GetSpec().GetSlots())
		found.eligible, found.slots = found.eligible+1, found.slots+slots
		score := slots - state.UsedSlots(name)
		if n.resources != nil {
			found.noteShortfall(name, Shortfall(n.resources, worker.GetSpec().GetCapacity(), state.Reserved(name)))
		}
		switch {
		case score <= 0 || found.short[name] != nil:
			found.full = append(found.full, name)
			continue
		case name == dataWorker:
			score = math.MaxInt
		case name == last:
			score = math.MaxInt - 1
		}
		if score > bestScore {
			found.best, bestScore = worker, score
		}
	}
	return found
}

func (f *candidates) noteShortfall(worker string, shortfall *v1.Resources) {
	if shortfall == nil {
		return
	}
	if f.short == nil {
		f.short = map[string]*v1.Resources{}
	}
	f.short[worker] = shortfall
}

func (f *candidates) whyFull() string {
	if len(f.short) > 0 {
		return "no worker has both a free slot and enough capacity left; suspend another actor or add capacity"
	}
	return fmt.Sprintf("no slot is free, of %d; suspend another actor or add slots", f.slots)
}

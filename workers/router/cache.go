package router

import (
	"slices"
	"sync"

	"github.com/roost/roost/commands/access"
	"github.com/roost/roost/projections"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
)

// Past these, a new route or caller evicts an old one.
const (
	maxRoutes  = 16384
	maxCallers = 16
)

// routeCache remembers who has been let through to which running actor, so that their next
// requests read no views. Any event that could change the answer drops the route.
type routeCache struct {
	mu    sync.RWMutex
	known map[kinds.Ref]*route
}

type route struct {
	destination
	callers []callerKey
}

// destination is an attempt of an actor.
type destination struct {
	worker, uid string
	attempt     uint64
}

func destinationOf(actor *v1.Actor) destination {
	return destination{actor.GetStatus().GetWorker(), actor.GetMetadata().GetUid(), actor.GetStatus().GetAttempt()}
}

// callerKey is equal for callers with the same rights.
type callerKey struct {
	admin    bool
	tokenUID string
}

func callerKeyOf(caller access.Caller) callerKey {
	return callerKey{caller.IsAdmin(), caller.TokenUID()}
}

func (r *routeCache) lookUp(ref kinds.Ref, caller access.Caller) (destination, bool) {
	r.mu.RLock()
	defer r.mu.RUnlock()
	if known := r.known[ref]; known != nil && slices.Contains(known.callers, callerKeyOf(caller)) {
		return known.destination, true
	}
	return destination{}, false
}

// fill calls admit, and caches the result if that is a running actor. An empty entry is put
// in first: if that is gone afterwards, an event has come meanwhile and the result may be stale.
func (r *routeCache) fill(ref kinds.Ref, caller access.Caller, admit func() (*v1.Actor, error)) (*v1.Actor, error) {
	r.mu.Lock()
	entry := r.known[ref]
	if entry == nil {
		if r.known == nil {
			r.known = map[kinds.Ref]*route{}
		}
		entry = &route{}
		r.known[ref] = entry
	}
	r.mu.Unlock()

	actor, err := admit()

	r.mu.Lock()
	defer r.mu.Unlock()
	switch who := callerKeyOf(caller); {
	case r.known[ref] != entry:
	case err == nil && actor.GetStatus().GetState() == v1.Actor_RUNNING:
		entry.destination = destinationOf(actor)
		if !slices.Contains(entry.callers, who) {
			entry.callers = append(entry.callers[max(0, len(entry.callers)+1-maxCallers):], who)
		}
		r.trim()
	case len(entry.callers) == 0:
		delete(r.known, ref) // so that names which lead nowhere take no room
	}
	return actor, err
}

// trim evicts routes at random down to maxRoutes. It needs r.mu.
func (r *routeCache) trim() {
	for ref := range r.known {
		if len(r.known) <= maxRoutes {
			return
		}
		delete(r.known, ref)
	}
}

// observe runs in the writer, so a route is dropped before the command that makes it stale is answered.
func (r *routeCache) observe(event projections.Applied) {
	switch kind := event.Ref.Kind; {
	case kind == kinds.Actor:
		r.mu.Lock()
		defer r.mu.Unlock()
		delete(r.known, event.Ref)
	case kind == kinds.Template, kind == kinds.Token, kind == kinds.Tenant && event.Deleted:
		r.mu.Lock()
		defer r.mu.Unlock()
		r.known = nil
	}
}

package router

import (
	"slices"
	"sync"

	"github.com/roost/roost/commands/access"
	"github.com/roost/roost/projections"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
)

// Past these, a route or a caller gives way to the new one.
const (
	maxRoutes  = 16384
	maxCallers = 16
)

// routes remembers who has been let through to which running actor, so that their next
// requests read no views. Any event that could change the answer ends the memory.
type routes struct {
	mu    sync.RWMutex
	known map[kinds.Ref]*route
}

type route struct {
	destination
	callers []visitor
}

// destination is an attempt of an actor.
type destination struct {
	worker, uid string
	attempt     uint64
}

func destinationOf(actor *v1.Actor) destination {
	return destination{actor.GetStatus().GetWorker(), actor.GetMetadata().GetUid(), actor.GetStatus().GetAttempt()}
}

// visitor is equal for callers with the same rights.
type visitor struct {
	admin    bool
	tokenUID string
}

func visitorOf(caller access.Caller) visitor { return visitor{caller.IsAdmin(), caller.TokenUID()} }

func (r *routes) recall(ref kinds.Ref, caller access.Caller) (destination, bool) {
	r.mu.RLock()
	defer r.mu.RUnlock()
	if known := r.known[ref]; known != nil && slices.Contains(known.callers, visitorOf(caller)) {
		return known.destination, true
	}
	return destination{}, false
}

// learn remembers what admit returns, if that is a running actor and no event has come meanwhile.
func (r *routes) learn(ref kinds.Ref, caller access.Caller, admit func() (*v1.Actor, error)) (*v1.Actor, error) {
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
	switch who := visitorOf(caller); {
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

// trim needs r.mu.
func (r *routes) trim() {
	for ref := range r.known {
		if len(r.known) <= maxRoutes {
			return
		}
		delete(r.known, ref)
	}
}

// observe runs in the writer, so a route has ended before the command that ends it is answered.
func (r *routes) observe(event projections.Applied) {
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

package router

import (
	"context"
	"time"

	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
)

// Park is for a call from elsewhere that an actor cannot take as it was just read. It wakes the actor
// as a request that arrived at that time would, and returns nil when it is worth another look.
func (rt *Router) Park(ctx context.Context, actor *v1.Actor, arrived time.Time) error {
	return rt.lot.park(ctx, actor, &trip{arrived: arrived, resume: noResume})
}

// NextChange closes once an actor is no longer as it was read.
func (rt *Router) NextChange(actor *v1.Actor) <-chan struct{} {
	return rt.lot.nextChange(kinds.RefOf(actor), actor.GetMetadata())
}

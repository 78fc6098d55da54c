package commands

import (
	"context"
	"time"

	"go.uber.org/zap"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/roost/roost/commands/access"
	"github.com/roost/roost/commands/decision"
	"github.com/roost/roost/projections/views"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
)

// stepClock moves log time forward to a wall clock that has stayed ahead. Nobody could use the time
// that is skipped, so it counts as an outage for leases, and not as awake time for actors.
func (w *Writer) stepClock(ctx context.Context) error {
	from, stepped := w.config.Store.Clock().Step()
	if !stepped {
		return nil
	}
	now := w.config.Store.Now()
	w.uptime.interrupt(now)
	w.config.Logger.Warn("the wall clock has stayed ahead, so log time steps forward to it", zap.Duration("by", now.Sub(from).Round(time.Second)))
	var awake []kinds.Ref
	err := w.config.Store.Read(func(s views.State) {
		for _, worker := range s.Workers() {
			awake = append(awake, s.Listed(kinds.Actor, views.ConcernsOf(worker.GetMetadata().GetName()))...)
		}
	})
	// There is a commit even if no actor is awake, so that the step outlasts a restart.
	for done := false; err == nil && !done; done = len(awake) == 0 {
		awake, err = w.interruptUsage(ctx, awake, from)
	}
	return err
}

// interruptUsage makes one commit that ends the count of actors' awake time at from, and starts
// it again now. It returns the actors that did not fit.
func (w *Writer) interruptUsage(ctx context.Context, actors []kinds.Ref, from time.Time) ([]kinds.Ref, error) {
	b := w.newBatch()
	defer b.txn.Discard()
	b.room = nil // a low disk must not turn the step into awake time
	verb := &decision.Verb{Decide: func(s views.State, stamp decision.Stamp, _ proto.Message) (decision.Outcome, error) {
		if !s.Actor(stamp.Ref.Tenant, stamp.Ref.Name).GetStatus().GetHoldsSlot() {
			return decision.Outcome{}, nil
		}
		return stamp.Record(&v1.ActorUsageInterrupted{LastHeartbeatTime: timestamppb.New(from)}), nil
	}}
	for ; len(actors) > 0 && !b.full(); actors = actors[1:] {
		ref := actors[0]
		c := &command{envelope: envelope{principal: "system", internal: true, caller: access.Admin(), tenant: ref.Tenant, kind: ref.Kind}, rules: verb, ref: ref}
		if _, err := b.decide(c, decision.Stamp{Ref: ref, Time: b.now, Since: b.since}); err != nil {
			return nil, err
		}
	}
	if err := b.addVerdicts(w.config.Registry); err != nil {
		return nil, err
	}
	return actors, w.store(ctx, b)
}

package router

import (
	"context"
	"sync"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/roost/roost/commands/access"
	"github.com/roost/roost/projections"
	"github.com/roost/roost/projections/views"
	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/subjects"
)

// lot holds requests whose actor cannot take them yet. A request to a running
// actor never enters it, so a full lot does not hold those up.
type lot struct {
	config Config
	places *access.Shares
	closed <-chan struct{}

	mu      sync.Mutex
	changed map[kinds.Ref]chan struct{}
	wakes   map[kinds.Ref]*wake
}

var (
	errClosed = apierr.New(v1.Error_UNAVAILABLE, "the server is shutting down")
	errFull   = apierr.New(v1.Error_RESOURCE_EXHAUSTED, "too many requests are parked")
)

// retryDelay is for what mends without an event, such as a worker's connection.
const retryDelay = 100 * time.Millisecond

func newLot(ctx context.Context, config Config) *lot {
	l := &lot{
		config: config, places: access.NewShares(config.MaxParked, access.Generous), closed: ctx.Done(),
		changed: map[kinds.Ref]chan struct{}{}, wakes: map[kinds.Ref]*wake{},
	}
	context.AfterFunc(ctx, config.Store.Listen(l.observe))
	return l
}

func (l *lot) isOpen() bool {
	select {
	case <-l.closed:
		return false
	default:
		return true
	}
}

// park returns nil when it is worth looking at the actor again.
func (l *lot) park(ctx context.Context, actor *v1.Actor, trip *trip) error {
	if !l.isOpen() {
		return errClosed
	}
	tenant := actor.GetMetadata().GetTenant()
	if !l.places.Take(tenant, 1) {
		return errFull
	}
	defer l.places.Give(tenant, 1)
	trip.parked = true

	var (
		changed <-chan struct{}
		again   <-chan time.Time
		waking  = &wake{}
	)
	ref, status := kinds.RefOf(actor), actor.GetStatus()
	deadline, backoffEnd := trip.arrived.Add(l.config.WakeTimeout), time.Now().Add(status.GetRetryTime().AsTime().Sub(l.config.Store.Now()))
	switch state := status.GetState(); {
	case !time.Now().Before(deadline):
	case state == v1.Actor_RUNNING:
		changed, again = l.nextChange(ref, actor.GetMetadata()), time.After(retryDelay)
	case state == v1.Actor_SUSPENDING || state == v1.Actor_PAUSING || state == v1.Actor_REVERTING:
		// A resume now would make the caller of what is under way see ABORTED, and be no quicker.
		changed = l.nextChange(ref, actor.GetMetadata())
	case backoffEnd.After(trip.arrived.Add(l.config.SlotWait)):
		return apierr.New(v1.Error_FAILED_PRECONDITION, "%s keeps crashing", ref)
	case backoffEnd.After(time.Now()):
		changed, again = l.nextChange(ref, actor.GetMetadata()), time.After(time.Until(backoffEnd))
	default:
		waking = l.joinWake(ctx, ref, trip)
	}
	select {
	case <-changed:
		return nil
	case <-again:
		return nil
	case <-waking.done:
		return waking.err
	case <-l.closed:
		return errClosed
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(time.Until(deadline)):
		return apierr.New(v1.Error_DEADLINE_EXCEEDED, "%s was not awake within %s", ref, l.config.WakeTimeout)
	}
}

// wake is shared by all requests for the actor, so none of them can cancel it.
type wake struct {
	done chan struct{}
	err  error
}

func (l *lot) joinWake(ctx context.Context, ref kinds.Ref, trip *trip) *wake {
	l.mu.Lock()
	defer l.mu.Unlock()
	if w := l.wakes[ref]; w != nil {
		if trip.resume == noResume {
			trip.resume = joined
		}
		return w
	}
	w := &wake{done: make(chan struct{})}
	l.wakes[ref], trip.resume = w, triggered
	go func() {
		w.err = l.wake(context.WithoutCancel(ctx), ref)
		l.mu.Lock()
		delete(l.wakes, ref)
		l.mu.Unlock()
		close(w.done)
	}()
	return w
}

func (l *lot) wake(ctx context.Context, ref kinds.Ref) error {
	err := l.config.Sender.Send(ctx, ref.Tenant, kinds.Actor, subjects.Wake,
		&v1.ResumeActorRequest{Name: ref.Name, Wait: durationpb.New(l.config.SlotWait)})
	switch apierr.Code(err) {
	case v1.Error_DEADLINE_EXCEEDED, v1.Error_ABORTED:
		return nil // still starting, or a command came between
	case v1.Error_UNAVAILABLE:
		time.Sleep(retryDelay) // its worker was lost, or the log is slow
		return nil
	default:
		return err
	}
}

// nextChange closes once the actor is no longer as it was seen.
func (l *lot) nextChange(ref kinds.Ref, seen *v1.Metadata) <-chan struct{} {
	l.mu.Lock()
	changed := l.changed[ref]
	if changed == nil {
		changed = make(chan struct{})
		l.changed[ref] = changed
	}
	l.mu.Unlock()
	var now *v1.Metadata
	err := l.config.Store.Read(func(s views.State) { now = s.Actor(ref.Tenant, ref.Name).GetMetadata() })
	if err != nil || now.GetUid() != seen.GetUid() || now.GetVersion() != seen.GetVersion() {
		l.observe(projections.Applied{Ref: ref})
	}
	return changed
}

func (l *lot) observe(event projections.Applied) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if changed := l.changed[event.Ref]; changed != nil {
		close(changed)
		delete(l.changed, event.Ref)
	}
}

package router

import (
	"context"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"golang.org/x/sync/singleflight"
	"google.golang.org/protobuf/types/known/durationpb"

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
	places chan struct{}
	closed <-chan struct{}
	wakes  singleflight.Group

	mu      sync.Mutex
	changed map[kinds.Ref]chan struct{}
}

var errClosed = apierr.New(v1.Error_UNAVAILABLE, "the server is shutting down")

func newLot(ctx context.Context, config Config) *lot {
	l := &lot{config: config, places: make(chan struct{}, config.MaxParked), closed: ctx.Done(), changed: map[kinds.Ref]chan struct{}{}}
	context.AfterFunc(ctx, config.Store.Listen(l.observe))
	promauto.With(config.Metrics).NewGaugeFunc(prometheus.GaugeOpts{Name: "roost_router_parked_requests", Help: "Requests that wait for their actor."},
		func() float64 { return float64(len(l.places)) })
	return l
}

// park returns nil when it is worth looking at the actor again.
func (l *lot) park(ctx context.Context, actor *v1.Actor, deadline time.Time) error {
	select {
	case <-l.closed:
		return errClosed
	default:
	}
	select {
	case l.places <- struct{}{}:
		defer func() { <-l.places }()
	default:
		return apierr.New(v1.Error_RESOURCE_EXHAUSTED, "%d requests are parked", cap(l.places))
	}

	var (
		changed <-chan struct{}
		woken   <-chan singleflight.Result
	)
	ref := kinds.RefOf(actor)
	switch actor.GetStatus().GetState() {
	case v1.Actor_RUNNING, v1.Actor_SUSPENDING:
		// The ingress refused, or a suspend is under way. A resume now would make that
		// suspend's caller see ABORTED, and be no quicker.
		changed = l.nextChange(ref, actor.GetMetadata())
	default:
		woken = l.wakes.DoChan(ref.Tenant+"/"+ref.Name, func() (any, error) { return nil, l.wake(context.WithoutCancel(ctx), ref) })
	}
	select {
	case <-changed:
		return nil
	case result := <-woken:
		return result.Err
	case <-l.closed:
		return errClosed
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(time.Until(deadline)):
		return apierr.New(v1.Error_DEADLINE_EXCEEDED, "%s was not awake within %s", ref, l.config.WakeTimeout)
	}
}

// wake is shared by all requests for the actor, so none of them can cancel it.
func (l *lot) wake(ctx context.Context, ref kinds.Ref) error {
	err := l.config.Sender.Send(ctx, ref.Tenant, kinds.Actor, subjects.Resume,
		&v1.ResumeActorRequest{Name: ref.Name, Wait: durationpb.New(l.config.SlotWait)})
	if code := apierr.Code(err); code == v1.Error_DEADLINE_EXCEEDED || code == v1.Error_ABORTED {
		return nil // still starting, or a command came between
	}
	return err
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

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
	"github.com/roost/roost/proto/sys/waits"
)

// parking holds requests whose actor cannot take them yet. A request to a running
// actor never enters it, so those go on when it is full.
type parking struct {
	config Config
	// capacity is shared fairly among the tenants.
	capacity *access.Shares
	closed   <-chan struct{}

	mu sync.Mutex
	// changed has a channel for each actor that is waited for. Its next event closes that.
	changed map[kinds.Ref]chan struct{}
	wakes   map[kinds.Ref]*wake
}

var (
	errClosed = apierr.New(v1.Error_UNAVAILABLE, "the server is shutting down")
	errFull   = apierr.New(v1.Error_RESOURCE_EXHAUSTED, "too many requests are parked")
)

// retryDelay is for what gets better without an event, such as a worker's connection.
const retryDelay = 100 * time.Millisecond

func newParking(ctx context.Context, config Config) *parking {
	p := &parking{
		config: config, capacity: access.NewShares(config.MaxParked, access.Generous), closed: ctx.Done(),
		changed: map[kinds.Ref]chan struct{}{}, wakes: map[kinds.Ref]*wake{},
	}
	context.AfterFunc(ctx, config.Store.Listen(p.observe))
	return p
}

func (p *parking) isOpen() bool {
	return !waits.IsClosed(p.closed)
}

// park waits for what the actor needs next, and wakes it if it sleeps. It returns nil when the caller should read the actor again.
func (p *parking) park(ctx context.Context, actor *v1.Actor, req *progress) error {
	if !p.isOpen() {
		return errClosed
	}
	tenant := actor.GetMetadata().GetTenant()
	if !p.capacity.Take(tenant, 1) {
		return errFull
	}
	defer p.capacity.Give(tenant, 1)
	req.parked = true

	var (
		changed <-chan struct{}
		again   <-chan time.Time
		waking  = &wake{}
	)
	ref, status := kinds.RefOf(actor), actor.GetStatus()
	deadline := req.arrived.Add(p.config.WakeTimeout)
	// The end of a crashed actor's backoff is in log time.
	backoffEnd := time.Now().Add(status.GetRetryTime().AsTime().Sub(p.config.Store.Now()))
	switch state := status.GetState(); {
	case !time.Now().Before(deadline):
		// Too late to wake it: the select below ends at once.
	case state == v1.Actor_RUNNING:
		// Its worker did not take the request.
		changed, again = p.nextChange(ref, actor.GetMetadata()), time.After(retryDelay)
	case state == v1.Actor_SUSPENDING || state == v1.Actor_PAUSING || state == v1.Actor_REVERTING:
		// A resume now would make the caller of what is under way see ABORTED, and be no quicker.
		changed = p.nextChange(ref, actor.GetMetadata())
	case backoffEnd.After(req.arrived.Add(p.config.SlotWait)):
		return apierr.New(v1.Error_FAILED_PRECONDITION, "%s keeps crashing", ref)
	case backoffEnd.After(time.Now()):
		changed, again = p.nextChange(ref, actor.GetMetadata()), time.After(time.Until(backoffEnd))
	default:
		waking = p.joinWake(ctx, ref, req)
	}
	select {
	case <-changed:
		return nil
	case <-again:
		return nil
	case <-waking.done:
		return waking.err
	case <-p.closed:
		return errClosed
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(time.Until(deadline)):
		return apierr.New(v1.Error_DEADLINE_EXCEEDED, "%s was not awake within %s", ref, p.config.WakeTimeout)
	}
}

// wake is shared by all requests for the actor, so none of them can cancel it.
type wake struct {
	done chan struct{}
	err  error
}

// joinWake returns the actor's wake that is under way, or starts one.
func (p *parking) joinWake(ctx context.Context, ref kinds.Ref, req *progress) *wake {
	p.mu.Lock()
	defer p.mu.Unlock()
	if w := p.wakes[ref]; w != nil {
		if req.resume == noResume {
			req.resume = joined
		}
		return w
	}
	w := &wake{done: make(chan struct{})}
	p.wakes[ref], req.resume = w, triggered
	go func() {
		w.err = p.wake(context.WithoutCancel(ctx), ref)
		p.mu.Lock()
		delete(p.wakes, ref)
		p.mu.Unlock()
		close(w.done)
	}()
	return w
}

// wake returns nil if the requests should read the actor again, whether or not it is awake.
func (p *parking) wake(ctx context.Context, ref kinds.Ref) error {
	err := p.config.Sender.Send(ctx, ref.Tenant, kinds.Actor, subjects.Wake,
		&v1.ResumeActorRequest{Name: ref.Name, Wait: durationpb.New(p.config.SlotWait)})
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
func (p *parking) nextChange(ref kinds.Ref, seen *v1.Metadata) <-chan struct{} {
	p.mu.Lock()
	changed := p.changed[ref]
	if changed == nil {
		changed = make(chan struct{})
		p.changed[ref] = changed
	}
	p.mu.Unlock()
	// The event may have come before the channel was there.
	var now *v1.Metadata
	err := p.config.Store.Read(func(s views.State) { now = s.Actor(ref.Tenant, ref.Name).GetMetadata() })
	if err != nil || now.GetUid() != seen.GetUid() || now.GetVersion() != seen.GetVersion() {
		p.observe(projections.Applied{Ref: ref})
	}
	return changed
}

func (p *parking) observe(event projections.Applied) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if changed := p.changed[event.Ref]; changed != nil {
		close(changed)
		delete(p.changed, event.Ref)
	}
}

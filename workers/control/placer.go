package control

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/roost/roost/commands/decide/placement"
	"github.com/roost/roost/projections"
	"github.com/roost/roost/projections/views"
	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/subjects"
	"github.com/roost/roost/proto/syntax/selector"
	"github.com/roost/roost/proto/sys/trace"
	"github.com/roost/roost/workers/protocol/ingress"
)

// An actor becomes idle without an event, so while others wait the placer looks at
// intervals that grow between these.
const (
	firstLook = 2 * time.Millisecond
	lastLook  = 250 * time.Millisecond
)

// placer gives slots to the actors that wait for one, in a fair order, and has others
// make room. The writer decides each placement; the placer only knows when to ask.
type placer struct {
	Env
	ingress ingress.Lookup
	wake    chan struct{}

	// preempted has when each tenant last lost a slot, and lastPreempt when victims were last looked for. Only pass uses them.
	preempted   map[string]time.Time
	lastPreempt time.Time

	mu      sync.Mutex
	waiting map[kinds.Ref]waitingActor
	// leaving has the actors that are giving up a slot, though not for the placer.
	leaving map[kinds.Ref]departure
}

type departure struct {
	worker string
	since  time.Time
}

type waitingActor struct {
	ref         kinds.Ref
	actor       *v1.Actor
	since       time.Time
	traceparent string
	// need is equal for actors that fit the same workers.
	need string
	// knowsMemory is set once need has what the actor's saved memory asks for.
	knowsMemory bool
	// rank is how many actors its tenant has awake, or ahead of it in the queue.
	rank int
}

// RunPlacer places waiting actors, or ends their wait at its deadline, until ctx ends.
func (e Env) RunPlacer(ctx context.Context, lookup ingress.Lookup) error {
	p := &placer{
		Env: e, ingress: lookup, wake: make(chan struct{}, 1),
		waiting: map[kinds.Ref]waitingActor{}, leaving: map[kinds.Ref]departure{}, preempted: map[string]time.Time{},
	}
	defer e.Store.Listen(p.observe)()
	// Under the lock, so that what is read here never overwrites a newer change.
	p.mu.Lock()
	err := e.Store.Read(func(s views.State) {
		for _, actor := range s.WaitingActors() {
			p.note(kinds.RefOf(actor), actor, "")
		}
	})
	p.mu.Unlock()
	for look := firstLook; err == nil && ctx.Err() == nil; {
		var due <-chan time.Time
		if p.pass(ctx) {
			due = time.After(look)
		}
		select {
		case <-ctx.Done():
		case <-p.wake:
			look = firstLook
		case <-due:
			look = min(look+look/8, lastLook)
		}
	}
	return err
}

func (p *placer) observe(event projections.Applied) {
	actor, isActor := event.Object.(*v1.Actor)
	if !isActor && event.Ref.Kind != kinds.Worker && event.Ref.Kind != kinds.Template && event.Ref.Kind != kinds.Tenant || event.Type == "ActorCreated" {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if isActor {
		p.note(event.Ref, actor, event.Traceparent)
		p.noteDeparture(event, actor.GetStatus())
	}
	if len(p.waiting) > 0 && (!actor.GetStatus().GetHoldsSlot() || event.Type == "ActorStarted") {
		signal(p.wake)
	}
}

// noteDeparture needs p.mu.
func (p *placer) noteDeparture(event projections.Applied, status *v1.ActorStatus) {
	_, known := p.leaving[event.Ref]
	sleep, _ := event.Event.(interface{ GetCause() v1.Sleep_Cause })
	switch asked := operationsByEvent[event.Type]; {
	case !status.GetHoldsSlot():
		delete(p.leaving, event.Ref)
	case !known && asked != "" && asked != "resume" && (sleep == nil || sleep.GetCause() != v1.Sleep_EVICTED && sleep.GetCause() != v1.Sleep_PREEMPTED):
		p.leaving[event.Ref] = departure{status.GetWorker(), time.Now()}
	}
}

// note needs p.mu. An actor keeps its turn while it moves to another worker.
func (p *placer) note(ref kinds.Ref, actor *v1.Actor, traceparent string) {
	status, before := actor.GetStatus(), p.waiting[ref]
	if status.GetSlotDeadline() == nil {
		delete(p.waiting, ref)
		return
	}
	p.waiting[ref] = waitingActor{
		ref: ref, actor: actor, since: cmp.Or(before.since, actor.GetMetadata().GetUpdateTime().AsTime()), traceparent: cmp.Or(before.traceparent, traceparent),
		need: fmt.Sprint(ref.Tenant, " ", kinds.Template.Ref(actor.GetSpec().TemplateIn(ref.Tenant)), selector.OfWorkers(actor.GetSpec().GetWorkerSelector()),
			" ", status.GetUnsavedOn(), " ", status.GetVolumeWorker(), " ", status.GetCrashCause(), status.GetForced(), status.GetVolumesContested(), status.GetVolumes(),
			status.AwaitsParent(), status.GetFullySaved(), status.GetLimits(), status.GetLatestSnapshot() == ""),
	}
}

// pass offers each waiting actor a slot, and reports whether any still waits.
func (p *placer) pass(ctx context.Context) bool {
	queue := p.queue()
	if len(queue) == 0 || p.Store.Read(func(s views.State) { inFairOrder(queue, s.AwakeActors) }) != nil {
		return len(queue) > 0
	}

	// passedOver has the first actor of each need that is unmet.
	var left, passedOver []waitingActor
	unmet := map[string]bool{}
	for _, w := range queue {
		status := w.actor.GetStatus()
		if !status.WaitsForSlot() {
			continue
		}
		switch {
		case unmet[w.need]:
		case !p.fits(w):
			unmet[w.need], passedOver = true, append(passedOver, w)
		case slices.ContainsFunc(passedOver, p.fits):
			signal(p.wake) // room came free during this pass, and is an earlier actor's
			return true
		}
		if unmet[w.need] && p.Store.Now().Before(status.GetSlotDeadline().AsTime()) || !p.place(ctx, w) {
			left = append(left, w)
		}
	}
	if len(left) > 0 {
		p.makeRoom(ctx, left)
	}
	return len(left) > 0
}

// queue completes the needs, which note cannot, since a listener must not read the views.
func (p *placer) queue() []waitingActor {
	p.mu.Lock()
	queue := slices.Collect(maps.Values(p.waiting))
	p.mu.Unlock()
	for i, w := range queue {
		if w.knowsMemory {
			continue
		}
		queue[i].knowsMemory = p.Store.Read(func(s views.State) {
			memory := placement.SavedMemory(s, w.actor)
			queue[i].need += memory.GetRunscBuild() + memory.GetCpuFeatures()
		}) == nil
		p.mu.Lock()
		if p.waiting[w.ref].actor == w.actor {
			p.waiting[w.ref] = queue[i]
		}
		p.mu.Unlock()
	}
	return queue
}

func (p *placer) fits(w waitingActor) (fits bool) {
	err := p.Store.Read(func(s views.State) { fits = w.verdict(s).Refusal == "" })
	return err == nil && fits
}

func (w waitingActor) verdict(s views.State) placement.Verdict {
	return placement.Find(s, w.actor, w.actor.GetStatus().GetForced())
}

// place reports whether the actor's wait is over.
func (p *placer) place(ctx context.Context, w waitingActor) bool {
	err := unlessGone(p.Sender.Send(trace.With(ctx, w.traceparent), w.ref.Tenant, kinds.Actor, subjects.Place, &v1.PlaceActorRequest{Name: w.ref.Name}))
	if err != nil && ctx.Err() == nil && apierr.Code(err) != v1.Error_RESOURCE_EXHAUSTED {
		p.Logger.Warn("an actor could not be placed", zap.Stringer("object", w.ref), zap.Error(err))
	}
	return err == nil
}

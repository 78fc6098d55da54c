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

// An actor becomes idle without an event, so while others wait the placer polls. The interval
// grows by an eighth each time, between these, since a wake may be waiting for the next poll.
const (
	minPlacerPoll = 2 * time.Millisecond
	maxPlacerPoll = 250 * time.Millisecond
)

// placer gives slots to the actors that wait for one, in a fair order, and has others
// evicted for them. The writer decides each placement; the placer only knows when to ask.
type placer struct {
	Env
	ingress ingress.Lookup
	wake    chan struct{}

	// preempted has when each tenant last lost a slot, and lastPreempt when victims were last searched for.
	// Only pass uses them.
	preempted   map[string]time.Time
	lastPreempt time.Time

	mu      sync.Mutex
	waiting map[kinds.Ref]waitingActor
	// leaving has the actors that are giving up a slot, but that the placer has not evicted.
	leaving map[kinds.Ref]departure
}

// departure is where and since when an actor is giving up its slot.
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
	// score is how many actors its tenant has awake, or ahead of it in the queue.
	score int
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
	for poll := minPlacerPoll; err == nil && ctx.Err() == nil; {
		var due <-chan time.Time
		if p.pass(ctx) {
			due = time.After(poll)
		}
		select {
		case <-ctx.Done():
		case <-p.wake:
			poll = minPlacerPoll
		case <-due:
			poll = min(poll+poll/8, maxPlacerPoll)
		}
	}
	return err
}

func (p *placer) observe(event projections.Applied) {
	actor, isActor := event.Object.(*v1.Actor)
	affectsSlots := isActor || event.Ref.Kind == kinds.Worker || event.Ref.Kind == kinds.Template || event.Ref.Kind == kinds.Tenant
	if !affectsSlots || event.Type == "ActorCreated" {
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
	if !status.GetHoldsSlot() {
		delete(p.leaving, event.Ref)
		return
	}
	_, known := p.leaving[event.Ref]
	asked := operationsByEvent[event.Type]
	sleep, _ := event.Event.(interface{ GetCause() v1.Sleep_Cause })
	byPlacer := sleep != nil && (sleep.GetCause() == v1.Sleep_EVICTED || sleep.GetCause() == v1.Sleep_PREEMPTED)
	if !known && asked != "" && asked != "resume" && !byPlacer {
		p.leaving[event.Ref] = departure{status.GetWorker(), time.Now()}
	}
}

// note adds an actor to the queue or takes it out, and needs p.mu. An actor keeps its queue position while
// it moves to another worker.
func (p *placer) note(ref kinds.Ref, actor *v1.Actor, traceparent string) {
	status, before := actor.GetStatus(), p.waiting[ref]
	if status.GetSlotDeadline() == nil {
		delete(p.waiting, ref)
		return
	}
	p.waiting[ref] = waitingActor{
		ref:         ref,
		actor:       actor,
		since:       cmp.Or(before.since, actor.GetMetadata().GetUpdateTime().AsTime()),
		traceparent: cmp.Or(before.traceparent, traceparent),
		need:        actorNeed(ref.Tenant, actor),
	}
}

// actorNeed joins all fields of an actor that decide which workers it fits.
func actorNeed(tenant string, actor *v1.Actor) string {
	spec, status := actor.GetSpec(), actor.GetStatus()
	return fmt.Sprint(
		tenant, " ", kinds.Template.Ref(spec.TemplateIn(tenant)), selector.OfWorkers(spec.GetWorkerSelector()),
		" ", status.GetUnsavedOn(), " ", status.GetVolumeWorker(),
		" ", status.GetCrashCause(), status.GetForced(), status.GetVolumesContested(), status.GetVolumes(),
		status.AwaitsParent(), status.GetFullySaved(), status.GetLimits(), status.GetLatestSnapshot() == "",
	)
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
			signal(p.wake) // a slot came free during this pass, and is due to an earlier actor
			return true
		}
		// Past its deadline an actor is sent to the writer even without a slot, which ends its wait.
		if unmet[w.need] && p.Store.Now().Before(status.GetSlotDeadline().AsTime()) || !p.place(ctx, w) {
			left = append(left, w)
		}
	}
	if len(left) > 0 {
		p.evictFor(ctx, left)
	}
	return len(left) > 0
}

// inFairOrder puts first the actors whose tenants would then have the fewest awake. Among equals, and so
// within a tenant, the one that has waited longest is first.
func inFairOrder(queue []waitingActor, awake func(tenant string) int) {
	slices.SortFunc(queue, func(a, b waitingActor) int { return a.since.Compare(b.since) })
	next := map[string]int{}
	for i, w := range queue {
		if _, known := next[w.ref.Tenant]; !known {
			next[w.ref.Tenant] = awake(w.ref.Tenant)
		}
		queue[i].score = next[w.ref.Tenant]
		next[w.ref.Tenant]++
	}
	slices.SortStableFunc(queue, func(a, b waitingActor) int { return cmp.Compare(a.score, b.score) })
}

// queue returns the waiting actors. It adds what each one's saved memory asks of a worker to its need.
// That cannot be done in note, since a listener must not read the views.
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
	err := p.Store.Read(func(s views.State) { fits = w.findWorker(s).Refusal == "" })
	return err == nil && fits
}

func (w waitingActor) findWorker(s views.State) placement.Result {
	return placement.Find(s, w.actor, w.actor.GetStatus().GetForced())
}

// place reports whether the actor's wait is over.
func (p *placer) place(ctx context.Context, w waitingActor) bool {
	request := &v1.PlaceActorRequest{Name: w.ref.Name}
	err := unlessGone(p.Sender.Send(trace.With(ctx, w.traceparent), w.ref.Tenant, kinds.Actor, subjects.Place, request))
	if err != nil && ctx.Err() == nil && apierr.Code(err) != v1.Error_RESOURCE_EXHAUSTED {
		p.Logger.Warn("an actor could not be placed", zap.Stringer("object", w.ref), zap.Error(err))
	}
	return err == nil
}

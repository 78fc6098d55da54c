package pool

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/roost/roost/commands/decision"
	"github.com/roost/roost/projections/views"
	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
)

// The refusals of a poll. The Boskos API answers the two differently.
var (
	errNoItem = apierr.Because(v1.Error_NO_ITEM, "", apierr.New(v1.Error_RESOURCE_EXHAUSTED, "no item is available"))
	errEmpty  = apierr.Because(v1.Error_EMPTY_POOL, "", apierr.New(v1.Error_RESOURCE_EXHAUSTED, "the pool has no items"))
)

// terms are those of a lease, as a caller gives them.
type terms interface {
	GetOwner() string
	GetPhase() string
	GetDest() string
	GetTtl() *durationpb.Duration
}

func checkTerms(t terms, violations *apierr.Faults) {
	checkRequiredText("owner", t.GetOwner(), violations)
	checkText("phase", t.GetPhase(), violations)
	checkText("dest", t.GetDest(), violations)
	checkLimit("ttl", t.GetTtl(), violations)
}

func validateAcquire(request *v1.AcquirePoolRequest, violations *apierr.Faults) {
	checkTerms(request, violations)
	checkText("requestId", request.GetRequestId(), violations)
}

func validateCancel(request *v1.CancelPoolRequest, violations *apierr.Faults) {
	checkRequiredText("requestId", request.GetRequestId(), violations)
	checkText("phase", request.GetPhase(), violations)
}

func wanted(phase string) string { return cmp.Or(phase, v1.PhaseFree) }

func queueEntry(pool kinds.Ref, request *v1.AcquirePoolRequest) decision.QueueRequest {
	return decision.QueueRequest{
		Index:  views.Idle(wanted(request.GetPhase())).In(pool),
		Ticket: request.GetRequestId(),
		Who:    request.GetOwner(),
		What:   wanted(request.GetPhase()),
	}
}

func cancelEntry(pool kinds.Ref, request *v1.CancelPoolRequest) decision.QueueRequest {
	return decision.QueueRequest{Index: views.Idle(wanted(request.GetPhase())).In(pool), Ticket: request.GetRequestId(), Withdraw: true}
}

// cancel logs nothing. The writer removes the ticket from the queue when it sees the command's queue entry.
func cancel(*plan, *v1.Pool, *v1.CancelPoolRequest) error { return nil }

// offered returns the item for this caller, or nil, and puts it into the reply. It skips one item for each caller ahead in
// the queue.
func (p *plan) offered(phase string) *v1.Item {
	item := p.state.ItemAt(p.Ref, views.Idle(phase), p.Queue.Ahead)
	if item != nil {
		p.Shown = []decision.Shown{{Field: "item", Ref: kinds.RefOf(item)}}
		p.Details = &v1.PoolReply{Waited: durationpb.New(p.Queue.Waited)}
	}
	return item
}

// poll is the acquire of the Boskos API. Like Boskos, it grows the pool by one item for each new request id, and still
// refuses that request.
func poll(p *plan, pool *v1.Pool, request *v1.AcquirePoolRequest) error {
	if item := p.offered(request.GetPhase()); item != nil {
		p.lease(item, &v1.ItemLeased{Owner: request.GetOwner(), Phase: request.GetDest()})
		return nil
	}
	p.Unserved = errNoItem
	if p.state.PoolSize(p.Ref) == 0 {
		p.Unserved = errEmpty
	}
	if p.Queue.New {
		p.grow(pool, min(1, p.room(pool)))
	}
	return nil
}

func acquire(p *plan, pool *v1.Pool, request *v1.AcquirePoolRequest) error {
	if deleting(pool) {
		return apierr.Precondition("%s is DELETING", p.Ref)
	}
	phase := wanted(request.GetPhase())
	if item := p.offered(phase); item != nil {
		p.leaseWithParts(item, request)
		return nil
	}
	p.grow(pool, min(p.room(pool), p.shortfall(pool, phase)))
	p.Unserved, p.DecideAgain = errNoItem, len(p.Facts) > 0
	if !p.Queue.WillWait {
		p.explainRefusal(pool, phase)
	}
	return nil
}

// shortfall is how many new items the whole queue needs, beyond those that are on their way.
func (p *plan) shortfall(pool *v1.Pool, phase string) int {
	initial := initialPhase(pool.GetSpec())
	missing := p.Queue.Ahead + 1 + p.Queue.Behind - p.count(views.Idle(phase))
	switch {
	case phase == v1.PhaseFree:
		missing -= max(0, p.count(views.InPhase(v1.PhaseDirty))+p.count(views.InPhase(v1.PhaseCleaning))-p.count(views.FailingItems))
		if initial != v1.PhaseFree && initial != v1.PhaseDirty && initial != v1.PhaseCleaning {
			missing -= p.count(views.InPhase(initial))
		}
		return missing
	case phase == initial && phase != v1.PhaseDirty:
		return missing
	default:
		return 0 // the caller wants used items, as a janitor does, so new ones would not help
	}
}

func (p *plan) explainRefusal(pool *v1.Pool, phase string) {
	const maxPhases = 16
	counts := p.state.Phases(p.Ref)
	queue := &v1.PoolReply_Queue{
		Place:  uint32(p.Queue.Ahead + 1),
		Length: uint32(p.Queue.Ahead + 1 + p.Queue.Behind),
		Phases: map[string]uint32{},
	}
	largest := slices.SortedFunc(maps.Keys(counts), func(a, b string) int {
		return cmp.Or(cmp.Compare(counts[b], counts[a]), cmp.Compare(a, b))
	})
	var parts []string
	for _, name := range largest[:min(len(largest), maxPhases)] {
		queue.Phases[name] = counts[name]
		parts = append(parts, fmt.Sprint(counts[name], " ", apierr.Clip(name)))
	}
	message := fmt.Sprintf("%s has no %s item for you: it has %s, and you are number %d of %d in the queue",
		p.Ref, apierr.Clip(phase), cmp.Or(strings.Join(parts, ", "), "no items"), queue.GetPlace(), queue.GetLength())
	if warning := pool.GetStatus().GetWarning(); warning != "" {
		message += "; " + warning
	}
	p.Unserved = apierr.Because(v1.Error_NO_ITEM, "", apierr.New(v1.Error_RESOURCE_EXHAUSTED, "%s", message))
	p.Details = &v1.PoolReply{Queue: queue}
}

func listWaitersEntry(kinds.Ref, *v1.SurveyPoolRequest) decision.QueueRequest {
	return decision.QueueRequest{ListWaiters: true}
}

// listWaiters lists the callers in a pool's queues, and logs nothing. It is a command because only the writer has the queues.
func listWaiters(p *plan, _ *v1.Pool, _ *v1.SurveyPoolRequest) error {
	reply := &v1.PoolReply{Queue: &v1.PoolReply_Queue{Length: uint32(p.Queue.Ahead)}}
	for _, waiter := range p.Queue.Waiters {
		reply.Waiters = append(reply.Waiters, &v1.PoolWaiter{
			Owner:     waiter.Who,
			Phase:     waiter.What,
			RequestId: waiter.Ticket,
			Waited:    durationpb.New(waiter.Waited),
		})
	}
	p.Details = reply
	return nil
}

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

// What a poll is refused with. Boskos tells the two apart.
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

func checkTerms(t terms, faults *apierr.Faults) {
	checkRequiredText("owner", t.GetOwner(), faults)
	checkText("phase", t.GetPhase(), faults)
	checkText("dest", t.GetDest(), faults)
	checkLimit("ttl", t.GetTtl(), faults)
}

func validateAcquire(request *v1.AcquirePoolRequest, faults *apierr.Faults) {
	checkTerms(request, faults)
	checkText("requestId", request.GetRequestId(), faults)
}

func validateCancel(request *v1.CancelPoolRequest, faults *apierr.Faults) {
	checkRequiredText("requestId", request.GetRequestId(), faults)
	checkText("phase", request.GetPhase(), faults)
}

func wanted(phase string) string { return cmp.Or(phase, v1.PhaseFree) }

func claim(pool kinds.Ref, request *v1.AcquirePoolRequest) decision.Claim {
	return decision.Claim{Line: views.Idle(wanted(request.GetPhase())).In(pool), Ticket: request.GetRequestId(), Who: request.GetOwner(), What: wanted(request.GetPhase())}
}

func withdrawal(pool kinds.Ref, request *v1.CancelPoolRequest) decision.Claim {
	return decision.Claim{Line: views.Idle(wanted(request.GetPhase())).In(pool), Ticket: request.GetRequestId(), Withdraw: true}
}

// cancel logs nothing, since its claim does all of it.
func cancel(*plan, *v1.Pool, *v1.CancelPoolRequest) error { return nil }

// offered leaves an item for each caller ahead.
func (p *plan) offered(phase string) *v1.Item {
	item := p.state.ItemBehind(p.Ref, views.Idle(phase), p.Place.Ahead)
	if item != nil {
		p.Shown, p.Details = []decision.Shown{{Field: "item", Ref: kinds.RefOf(item)}}, &v1.PoolReply{Waited: durationpb.New(p.Place.Waited)}
	}
	return item
}

// poll grows a pool as Boskos does: by one for each new ticket, which is refused all the same.
func poll(p *plan, pool *v1.Pool, request *v1.AcquirePoolRequest) error {
	if item := p.offered(request.GetPhase()); item != nil {
		p.lease(item, &v1.ItemLeased{Owner: request.GetOwner(), Phase: request.GetDest()})
		return nil
	}
	if p.Unserved = errNoItem; p.state.PoolSize(p.Ref) == 0 {
		p.Unserved = errEmpty
	}
	if p.Place.New {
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
		p.leaseWhole(item, request)
		return nil
	}
	p.grow(pool, min(p.room(pool), p.shortfall(pool, phase)))
	p.Unserved, p.Again = errNoItem, len(p.Facts) > 0
	if !p.Place.Patient {
		p.explainRefusal(pool, phase)
	}
	return nil
}

// shortfall is how many new items the whole queue needs, beyond those that are on their way.
func (p *plan) shortfall(pool *v1.Pool, phase string) int {
	initial := initialPhase(pool.GetSpec())
	missing := p.Place.Ahead + 1 + p.Place.Behind - p.count(views.Idle(phase))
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
		return 0 // such as a janitor, for whom nothing should be made
	}
}

func (p *plan) explainRefusal(pool *v1.Pool, phase string) {
	const maxPhases = 16
	counts := p.state.Phases(p.Ref)
	queue := &v1.PoolReply_Queue{Place: uint32(p.Place.Ahead + 1), Length: uint32(p.Place.Ahead + 1 + p.Place.Behind), Phases: map[string]uint32{}}
	largest := slices.SortedFunc(maps.Keys(counts), func(a, b string) int { return cmp.Or(cmp.Compare(counts[b], counts[a]), cmp.Compare(a, b)) })
	var parts []string
	for _, name := range largest[:min(len(largest), maxPhases)] {
		queue.Phases[name], parts = counts[name], append(parts, fmt.Sprint(counts[name], " ", apierr.Clip(name)))
	}
	message := fmt.Sprintf("%s has no %s item for you: it has %s, and you are number %d of %d in the queue",
		p.Ref, apierr.Clip(phase), cmp.Or(strings.Join(parts, ", "), "no items"), queue.GetPlace(), queue.GetLength())
	if warning := pool.GetStatus().GetWarning(); warning != "" {
		message += "; " + warning
	}
	p.Unserved, p.Details = apierr.Because(v1.Error_NO_ITEM, "", apierr.New(v1.Error_RESOURCE_EXHAUSTED, "%s", message)), &v1.PoolReply{Queue: queue}
}

package pool

import (
	"iter"
	"strconv"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/roost/roost/commands/decision"
	"github.com/roost/roost/commands/decision/rules"
	"github.com/roost/roost/projections/views"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
)

// These bound one decision. It changes no further item once it has reached one of them.
const (
	maxStepEvents     = 500
	maxStepEventBytes = 128 << 10
	maxStepBytes      = 2 << 20
)

// plan collects the events of one decision. The state does not show those events yet, so a plan must change each item at
// most once.
type plan struct {
	decision.Stamp
	decision.Outcome
	policy Policy
	state  views.State

	touched map[kinds.Ref]bool
	// bytes adds up the user data of the touched items, which every published change repeats. eventBytes adds up the events.
	bytes, eventBytes int
	// due is when the same command will next have something to do.
	due time.Time
}

func (p *plan) pool(name string) *v1.Pool     { return p.state.Pool(p.Ref.Tenant, name) }
func (p *plan) item(name string) *v1.Item     { return p.state.Item(p.Ref.Tenant, name) }
func (p *plan) poolOf(item *v1.Item) *v1.Pool { return p.pool(item.GetSpec().GetPool()) }

// count counts a group of items in the pool that the command names.
func (p *plan) count(group views.ItemGroup) int { return p.state.CountItems(p.Ref, group) }

// ordered yields a group of the pool's items in order. It skips those that the plan has touched, and stops when the plan is
// full.
func (p *plan) ordered(group views.ItemGroup) iter.Seq[*v1.Item] {
	return func(yield func(*v1.Item) bool) {
		if p.count(group) == 0 {
			return
		}
		for item := range p.state.ItemsInOrder(p.Ref, group) {
			if p.full() || !p.touched[kinds.RefOf(item)] && !yield(item) {
				return
			}
		}
	}
}

func (p *plan) full() bool {
	return len(p.Facts) >= maxStepEvents || p.eventBytes >= maxStepEventBytes || p.bytes >= maxStepBytes
}

func (p *plan) record(ref kinds.Ref, events ...proto.Message) {
	for _, event := range events {
		p.eventBytes += proto.Size(event)
	}
	p.Outcome = p.And(ref, events...)
}

func (p *plan) change(item *v1.Item, events ...proto.Message) {
	if p.touched == nil {
		p.touched = map[kinds.Ref]bool{}
	}
	ref := kinds.RefOf(item)
	p.touched[ref] = true
	p.bytes += userDataBytes(item.GetStatus().GetUserData())
	p.record(ref, events...)
}

func (p *plan) now() *timestamppb.Timestamp { return timestamppb.New(p.Time) }

// reached reports whether a time has come, and otherwise notes it as due.
func (p *plan) reached(due time.Time) bool {
	if due.After(p.Time) && (p.due.IsZero() || due.Before(p.due)) {
		p.due = due
	}
	return !due.After(p.Time)
}

// replyWithNextStep says whether to send the command again at once, or else when.
func (p *plan) replyWithNextStep() {
	reply := &v1.PoolReply{More: len(p.Facts) > 0}
	if !p.due.IsZero() {
		reply.DueTime = timestamppb.New(p.due)
	}
	p.Details = reply
}

func (p *plan) move(item *v1.Item, phase string) {
	p.change(item, &v1.ItemMoved{Phase: phase, Time: p.now()})
}

// erase deletes an item that nobody holds.
func (p *plan) erase(item *v1.Item) {
	p.returnParts(item, true)
	p.change(item, &v1.ItemDeleted{})
}

// grow makes dynamic items in the pool that the command names.
func (p *plan) grow(pool *v1.Pool, count int) {
	const maxAtOnce = 200
	count = min(count, maxAtOnce)
	if count <= 0 {
		return
	}
	if room := rules.ItemQuota.Room(p.state.Tenant(p.Ref.Tenant), p.itemsOf); room < count {
		count = room
		p.lookAgainAtTenant()
	}
	for i := range count {
		name := p.UID(kinds.Item.Ref(p.Ref.Tenant, strconv.Itoa(i)))
		p.record(kinds.Item.Ref(p.Ref.Tenant, name), &v1.ItemCreated{
			Spec: &v1.ItemSpec{Pool: p.Ref.Name}, Type: pool.ItemType(), Phase: initialPhase(pool.GetSpec()), Time: p.now(), Dynamic: true,
		})
	}
}

func (p *plan) itemsOf(tenant string) int { return p.state.CountInTenant(tenant, kinds.Item) }

// lookAgainAtTenant has the controller ask again soon. It is for a pool that waits on its tenant, whose changes the
// controller does not watch.
func (p *plan) lookAgainAtTenant() {
	const after = 2 * time.Second
	p.reached(p.Time.Add(after))
}

// room is how many more items the pool that the command names may make.
func (p *plan) room(pool *v1.Pool) int { return maxCount(pool) - p.count(views.DynamicItems) }

package views

import (
	"cmp"
	"iter"
	"strconv"

	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
)

// ItemGroup is a subset of a pool's items. Every group can be counted.
type ItemGroup string

// The groups that can only be counted.
const (
	LeasedItems ItemGroup = "leased"
	// FailingItems have had a chore fail, and have not been free since.
	FailingItems ItemGroup = "failing"
	// ChoreItems are those that Roost itself holds.
	ChoreItems ItemGroup = "chore"
	// RemovingItems are those of them that it is removing.
	RemovingItems ItemGroup = "removing"
)

// The groups that can be listed by name.
const (
	// StaticItems were named by a caller or by the Boskos config, and DynamicItems by their pool.
	StaticItems  ItemGroup = "static"
	DynamicItems ItemGroup = "dynamic"
	// LeavingItems go when their leases end.
	LeavingItems ItemGroup = "leaving"
)

// The groups that are ordered indexes.
const (
	// TimedItems are leased with a time to live, and in the order in which those end.
	TimedItems ItemGroup = "timed"
	// ExpiringItems are dynamic and available, and in the order in which their lifespans end.
	ExpiringItems ItemGroup = "mortal"
	// ToBeDeletedItems and BuriedItems are dynamic and available, in toBeDeleted and in tombstone.
	ToBeDeletedItems ItemGroup = "doomed"
	TombstoneItems   ItemGroup = "buried"
)

// Free text is quoted, since a key may hold no zero byte.
const (
	phasePrefix ItemGroup = "phase/"
	ownerPrefix ItemGroup = "owner/"
)

// InPhase is all items in a phase, which can only be counted.
func InPhase(phase string) ItemGroup { return phasePrefix + ItemGroup(strconv.Quote(phase)) }

// Idle is the ordered index of the available items in a phase, longest untouched first. An item whose chore has failed is
// ordered by the time of its retry.
func Idle(phase string) ItemGroup { return ItemGroup("idle/" + strconv.Quote(phase)) }

// Held is the ordered index of the leases in a phase that can be reaped, longest untouched first.
func Held(phase string) ItemGroup { return ItemGroup("held/" + strconv.Quote(phase)) }

// In returns the key of the group in one pool.
func (g ItemGroup) In(pool kinds.Ref) Key {
	return Key("pool/" + pool.Tenant + "/" + pool.Name + "/" + string(g))
}

// CountItems counts a group of a pool's items.
func (s State) CountItems(pool kinds.Ref, group ItemGroup) int {
	return s.Count(kinds.Item, group.In(pool))
}

// PoolSize counts all of a pool's items.
func (s State) PoolSize(pool kinds.Ref) int {
	return s.CountItems(pool, StaticItems) + s.CountItems(pool, DynamicItems)
}

// ItemsNamed lists a group.
func (s State) ItemsNamed(pool kinds.Ref, group ItemGroup) []kinds.Ref {
	return s.Indexed(kinds.Item, group.In(pool))
}

// ItemsInOrder yields the items of an ordered index, from its head.
func (s State) ItemsInOrder(pool kinds.Ref, group ItemGroup) iter.Seq[*v1.Item] {
	return orderedObjects[*v1.Item](s, kinds.Item, group.In(pool))
}

// HeldItems returns up to limit of a pool's leases in a phase, longest untouched first.
func (s State) HeldItems(pool kinds.Ref, phase string, limit int) []*v1.Item {
	return headObjects[*v1.Item](s, kinds.Item, Held(phase).In(pool), min(limit, s.CountItems(pool, Held(phase))))
}

// ItemAt returns the item of an ordered index that has so many ahead of it, or nil.
func (s State) ItemAt(pool kinds.Ref, group ItemGroup, ahead int) *v1.Item {
	if s.CountItems(pool, group) <= ahead {
		return nil
	}
	if head := s.IndexHead(kinds.Item, group.In(pool), ahead+1); len(head) > ahead {
		return get[*v1.Item](s, head[ahead].Ref)
	}
	return nil
}

// Phases counts a pool's items by phase.
func (s State) Phases(pool kinds.Ref) map[string]uint32 { return s.tallyItems(phasePrefix.In(pool)) }

// Owners counts a pool's leased items by owner.
func (s State) Owners(pool kinds.Ref) map[string]uint32 { return s.tallyItems(ownerPrefix.In(pool)) }

func (s State) tallyItems(prefix Key) map[string]uint32 {
	counts := map[string]uint32{}
	for quoted, count := range s.CountsByPrefix(kinds.Item, prefix) {
		text, _ := strconv.Unquote(quoted) // itemMarks quoted it
		counts[text] = uint32(count)
	}
	return counts
}

// Chores returns the items that Roost holds, in all pools.
func (s State) Chores() []kinds.Ref { return s.Indexed(kinds.Item, anyChore) }

// CountChores counts them.
func (s State) CountChores() int { return s.Count(kinds.Item, anyChore) }

const anyChore Key = "chore"

// itemIndexer collects one item's keys.
type itemIndexer struct {
	Keys
	pool kinds.Ref
}

func (m *itemIndexer) count(group ItemGroup) Key {
	key := group.In(m.pool)
	m.Counted = append(m.Counted, key)
	return key
}

func (m *itemIndexer) order(group ItemGroup, at int64) {
	m.Ordered = append(m.Ordered, OrderedKey{Key: m.count(group), Score: at})
}

func itemKeys(item *v1.Item) Keys {
	tenant, status := item.GetMetadata().GetTenant(), item.GetStatus()
	m := itemIndexer{pool: kinds.Pool.Ref(tenant, item.GetSpec().GetPool())}
	m.Counted = make([]Key, 0, 10)
	m.count(InPhase(status.GetPhase()))
	origin := StaticItems
	if status.GetDynamic() {
		origin = DynamicItems
	}
	m.Indexed = []Key{m.count(origin)}
	if status.GetLeaving() {
		m.Indexed = append(m.Indexed, m.count(LeavingItems))
	}
	if status.GetFailures() > 0 {
		m.count(FailingItems)
	}
	if status.Leased() {
		m.leased(status)
	} else {
		m.available(status)
	}
	return m.Keys
}

func (m *itemIndexer) leased(status *v1.ItemStatus) {
	m.count(LeasedItems)
	m.count(ownerPrefix + ItemGroup(strconv.Quote(status.GetOwner())))
	touched := status.GetTouchTime().AsTime()
	switch {
	case status.GetChore() != nil:
		m.Indexed, m.Counted = append(m.Indexed, anyChore), append(m.Counted, anyChore)
		m.count(ChoreItems)
		if status.GetChore().GetJob() == v1.Chore_REMOVE {
			m.count(RemovingItems)
		}
	case status.GetParent() == "":
		m.order(Held(status.GetPhase()), touched.UnixMicro())
		if ttl := status.GetTtl(); ttl != nil {
			m.order(TimedItems, touched.Add(ttl.AsDuration()).UnixMicro())
		}
	}
}

func (m *itemIndexer) available(status *v1.ItemStatus) {
	at := cmp.Or(status.GetRetryTime(), status.GetTouchTime()).AsTime().UnixMicro()
	m.order(Idle(status.GetPhase()), at)
	switch {
	case !status.GetDynamic():
	case status.GetPhase() == v1.PhaseToBeDeleted:
		m.order(ToBeDeletedItems, at)
	case status.GetPhase() == v1.PhaseTombstone:
		m.order(TombstoneItems, at)
	case status.GetExpireTime() != nil:
		m.order(ExpiringItems, status.GetExpireTime().AsTime().UnixMicro())
	}
}

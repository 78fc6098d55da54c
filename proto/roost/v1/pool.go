package roostv1

import (
	"cmp"
	"encoding/json"
	"strconv"
	"time"
)

// The phases that Boskos's programs agree on. Any other text is a phase too.
const (
	PhaseFree        = "free"
	PhaseBusy        = "busy"
	PhaseDirty       = "dirty"
	PhaseCleaning    = "cleaning"
	PhaseLeased      = "leased"
	PhaseToBeDeleted = "toBeDeleted"
	PhaseTombstone   = "tombstone"
)

// PoolLabel names the pool on the executables and actors that it makes.
const PoolLabel = "pool"

// ItemAnnotation names the item on the executable of a chore.
const ItemAnnotation = "item"

// OwnLabels are the labels of what the pool makes. A name that is too long for a label gives none.
func (x *Pool) OwnLabels() map[string]string {
	const maxLabelValue = 63
	if name := x.GetMetadata().GetName(); len(name) <= maxLabelValue {
		return map[string]string{PoolLabel: name}
	}
	return nil
}

// ItemType is the type of the pool's items.
func (x *Pool) ItemType() string { return cmp.Or(x.GetSpec().GetType(), x.GetMetadata().GetName()) }

// Cleans reports whether Roost itself makes the pool's dirty items free.
func (x *PoolSpec) Cleans() bool {
	return x.GetJanitor() != nil || x.GetBuilder() != nil || x.GetActors() != nil
}

// Leased reports whether anybody holds the item.
func (x *ItemStatus) Leased() bool { return x.GetState() == Item_LEASED }

// Variables are how a program is told of the item.
func (x *Item) Variables() []*EnvVar {
	status, userData := x.GetStatus(), []byte("{}")
	if len(status.GetUserData()) > 0 {
		userData, _ = json.Marshal(status.GetUserData()) // strings always marshal
	}
	return []*EnvVar{
		{Name: "ITEM_NAME", Value: x.GetMetadata().GetName()},
		{Name: "ITEM_POOL", Value: x.GetSpec().GetPool()},
		{Name: "ITEM_TYPE", Value: status.GetType()},
		{Name: "ITEM_FENCE", Value: strconv.FormatUint(status.GetFence(), 10)},
		{Name: "ITEM_USER_DATA", Value: string(userData)},
	}
}

// Limit is how long a lease may go without a renewal.
func (x *Reaper) Limit() time.Duration {
	const byDefault = 30 * time.Minute
	return cmp.Or(x.GetExpire().AsDuration(), byDefault)
}

// MaxItemsPerCreate bounds the items that are created together with their pool.
const MaxItemsPerCreate = 500

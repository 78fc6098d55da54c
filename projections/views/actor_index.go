package views

import (
	"iter"

	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
)

// ActorsOn returns the actors that concern a worker: it has work to do for them, or data of theirs.
func (s State) ActorsOn(worker string) []*v1.Actor {
	return indexedObjects[*v1.Actor](s, kinds.Actor, onWorker(worker))
}

// ActorsOnKey is the index key of the same actors, for a reader that takes them page by page.
func ActorsOnKey(worker string) Key { return onWorker(worker) }

// WaitingActors returns the actors that wait for a slot.
func (s State) WaitingActors() []*v1.Actor {
	return indexedObjects[*v1.Actor](s, kinds.Actor, waitingForSlot)
}

// QueueLength counts the actors that wait for a slot.
func (s State) QueueLength() int { return s.Count(kinds.Actor, waitingForSlot) }

// UsedSlots counts the actors that hold a slot of the worker.
func (s State) UsedSlots(worker string) int { return s.Count(kinds.Actor, onWorker(worker)) }

// FreeingSlots counts those of them that are about to give it up.
func (s State) FreeingSlots(worker string) int {
	return s.Count(kinds.Actor, "freeing/"+onWorker(worker))
}

// TemplateUsers counts the actors made from a template, in any tenant, less the one for its golden snapshot.
func (s State) TemplateUsers(tenant, name string) int {
	return s.Count(kinds.Actor, ofTemplate(tenant, name))
}

// OwnActors counts a tenant's actors, less those for golden snapshots.
func (s State) OwnActors(tenant string) int { return s.Count(kinds.Actor, ownedBy(tenant)) }

// AwakeActors counts a tenant's actors that hold a slot.
func (s State) AwakeActors(tenant string) int { return s.Count(kinds.Actor, awakeIn(tenant)) }

// ActiveActors returns a tenant's actors that are on a worker, or wait for one.
func (s State) ActiveActors(tenant string) []*v1.Actor {
	return indexedObjects[*v1.Actor](s, kinds.Actor, activeIn(tenant))
}

// ForeignActors counts the actors of other tenants that are made from a tenant's templates.
func (s State) ForeignActors(tenant string) int { return s.Count(kinds.Actor, foreignUserOf(tenant)) }

// SavingActors returns the actors of which a snapshot is being written.
func (s State) SavingActors() []*v1.Actor {
	return indexedObjects[*v1.Actor](s, kinds.Actor, beingSaved)
}

// ActorsToSaveOn returns the crashed actors that are to be saved when a worker is back.
func (s State) ActorsToSaveOn(worker string) []kinds.Ref {
	return s.Indexed(kinds.Actor, toSaveOn(worker))
}

// ActorsPinning returns the actors that have pinned a snapshot.
func (s State) ActorsPinning(snapshot kinds.Ref) []*v1.Actor {
	return indexedObjects[*v1.Actor](s, kinds.Actor, pins(snapshot.Tenant, snapshot.Name))
}

// ActorsWithOlderSnapshots yields a tenant's actors that keep automatic snapshots beside their latest, oldest actor first.
func (s State) ActorsWithOlderSnapshots(tenant string) iter.Seq[*v1.Actor] {
	return orderedObjects[*v1.Actor](s, kinds.Actor, keepsOlder(tenant))
}

// RevertibleActors counts the actors that do not run a template, and could be reverted to it.
func (s State) RevertibleActors(tenant, name string) int {
	return s.Count(kinds.Actor, "before/"+ofTemplate(tenant, name))
}

const waitingForSlot Key = "waiting"
const beingSaved Key = "saving"

func ownedBy(tenant string) Key          { return Key("own/" + tenant) }
func awakeIn(tenant string) Key          { return Key("awake/" + tenant) }
func activeIn(tenant string) Key         { return Key("restless/" + tenant) }
func foreignUserOf(tenant string) Key    { return Key("borrows/" + tenant) }
func onWorker(worker string) Key         { return Key("worker/" + worker) }
func toSaveOn(worker string) Key         { return "unsaved/" + onWorker(worker) }
func ofTemplate(tenant, name string) Key { return Key("template/" + tenant + "/" + name) }
func keepsOlder(tenant string) Key       { return Key("older/" + tenant) }
func pins(tenant, snapshot string) Key   { return "pins/" + usesSnapshot(tenant, snapshot) }

// actorKeys returns the keys under which an actor is listed and counted.
func actorKeys(actor *v1.Actor) Keys {
	tenant, status := actor.GetMetadata().GetTenant(), actor.GetStatus()
	keys := Keys{Counted: make([]Key, 0, 8)}
	if !status.GetGolden() {
		keys.Counted = append(keys.Counted, ownedBy(tenant), ofTemplate(actor.GetSpec().TemplateIn(tenant)))
	}
	if owner, _ := actor.GetSpec().TemplateIn(tenant); owner != tenant {
		keys.Counted = append(keys.Counted, foreignUserOf(owner))
	}
	if status.GetWorker() != "" || status.GetGoal() == v1.Actor_RUNNING {
		keys.Indexed = append(keys.Indexed, activeIn(tenant))
	}
	if due := status.NextDue(); due != nil {
		keys.Indexed = append(keys.Indexed, dueAt(due))
	}
	addWorkerKeys(&keys, status)
	addSlotKeys(&keys, tenant, status)
	addKeptSnapshotKeys(&keys, actor)
	addForkKeys(&keys, actor)
	addUpgradeKeys(&keys, actor)
	if awake := awakeMillis(actor); awake > 0 {
		keys.Summed = append(keys.Summed, Sum{awakeMillisIn(tenant), awake})
	}
	return keys
}

// addWorkerKeys lists an actor under each worker that has work to do for it, or data of it.
func addWorkerKeys(keys *Keys, status *v1.ActorStatus) {
	if worker := status.SalvageWorker(); worker != "" {
		keys.Indexed = append(keys.Indexed, onWorker(worker))
	}
	if worker := status.Host(); worker != "" {
		keys.Indexed = append(keys.Indexed, onWorker(worker))
	}
	for _, worker := range status.GetStrandedOn() {
		keys.Indexed = append(keys.Indexed, onWorker(worker))
	}
	if status.GetPendingSnapshot() != "" || status.SalvageWorker() != "" {
		keys.Indexed = append(keys.Indexed, beingSaved)
	}
	if status.SaveAwaitsWorker() {
		keys.Indexed = append(keys.Indexed, toSaveOn(status.GetUnsavedOn()))
	}
}

func addKeptSnapshotKeys(keys *Keys, actor *v1.Actor) {
	tenant, status := actor.GetMetadata().GetTenant(), actor.GetStatus()
	for _, name := range status.GetSnapshots() {
		keys.Counted = append(keys.Counted, usesSnapshot(tenant, name))
	}
	if len(status.GetSnapshots()) > 1 && len(status.OlderAutomaticSnapshots()) > 0 {
		keys.Ordered = append(keys.Ordered, OrderedKey{Key: keepsOlder(tenant), Score: createTimeScore(actor)})
	}
	for _, pinned := range status.GetPinnedSnapshots() {
		keys.Indexed = append(keys.Indexed, pins(tenant, pinned.GetName()))
	}
}

// addSlotKeys counts an actor that waits for a slot or holds one.
func addSlotKeys(keys *Keys, tenant string, status *v1.ActorStatus) {
	if status.WaitsForSlot() {
		keys.Indexed = append(keys.Indexed, waitingForSlot)
		keys.Counted = append(keys.Counted, waitingForSlot)
	}
	if !status.GetHoldsSlot() {
		return
	}
	worker := onWorker(status.GetWorker())
	keys.Counted = append(keys.Counted, awakeIn(tenant), worker)
	if state := status.GetState(); state != v1.Actor_RUNNING && state != v1.Actor_RESUMING {
		keys.Counted = append(keys.Counted, "freeing/"+worker)
	}
	if reserved := status.GetReserved(); reserved != nil {
		keys.Summed = append(keys.Summed,
			Sum{"cpu/" + worker, int(reserved.GetMilliCpu())},
			Sum{"memory/" + worker, int(reserved.GetMemoryBytes())})
	}
	addLimitKeys(keys, inTenant(tenant), status.GetLimits())
}

// addUpgradeKeys counts an actor as a user of the template that it still runs, and of those that it could be reverted to.
func addUpgradeKeys(keys *Keys, actor *v1.Actor) {
	tenant, upgrade := actor.GetMetadata().GetTenant(), actor.GetStatus().GetUpgrade()
	if upgrade == nil {
		return
	}
	current, wanted := actor.CurrentTemplate(), actor.GetSpec().GetTemplate()
	if owner, name := v1.SplitTemplate(tenant, current); current != wanted {
		keys.Counted = append(keys.Counted, ofTemplate(owner, name))
		if owner != tenant {
			keys.Counted = append(keys.Counted, foreignUserOf(owner))
		}
	}
	for _, before := range []string{upgrade.GetPendingFrom(), upgrade.GetPreviousTemplate()} {
		if before != "" && before != current && before != wanted {
			keys.Counted = append(keys.Counted, "before/"+ofTemplate(v1.SplitTemplate(tenant, before)))
		}
	}
}

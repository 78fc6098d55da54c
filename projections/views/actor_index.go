package views

import (
	"iter"

	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
)

// ActorsOn returns the actors that concern a worker: it has work to do for them, or data of theirs.
func (s State) ActorsOn(worker string) []*v1.Actor {
	return listed[*v1.Actor](s, kinds.Actor, onWorker(worker))
}

// ConcernsOf is the index key of the same actors, for a reader that takes them page by page.
func ConcernsOf(worker string) Mark { return onWorker(worker) }

// WaitingActors returns the actors that wait for a slot.
func (s State) WaitingActors() []*v1.Actor {
	return listed[*v1.Actor](s, kinds.Actor, waitingForSlot)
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

// RestlessActors returns a tenant's actors that are on a worker, or wait for one.
func (s State) RestlessActors(tenant string) []*v1.Actor {
	return listed[*v1.Actor](s, kinds.Actor, activeIn(tenant))
}

// Borrowers counts the actors of other tenants that are made from a tenant's templates.
func (s State) Borrowers(tenant string) int { return s.Count(kinds.Actor, foreignUserOf(tenant)) }

// SavingActors returns the actors of which a snapshot is being written.
func (s State) SavingActors() []*v1.Actor { return listed[*v1.Actor](s, kinds.Actor, beingSaved) }

// ActorsToSaveOn returns the crashed actors that are to be saved when a worker is back.
func (s State) ActorsToSaveOn(worker string) []kinds.Ref {
	return s.Listed(kinds.Actor, toSaveOn(worker))
}

// ActorsPinning returns the actors that have pinned a snapshot.
func (s State) ActorsPinning(snapshot kinds.Ref) []*v1.Actor {
	return listed[*v1.Actor](s, kinds.Actor, pins(snapshot.Tenant, snapshot.Name))
}

// ActorsWithOlderSnapshots yields a tenant's actors that keep automatic snapshots beside their latest, oldest actor first.
func (s State) ActorsWithOlderSnapshots(tenant string) iter.Seq[*v1.Actor] {
	return inLine[*v1.Actor](s, kinds.Actor, keepsOlder(tenant))
}

// TemplateHeirs counts the actors that do not run a template, and could be reverted to it.
func (s State) TemplateHeirs(tenant, name string) int {
	return s.Count(kinds.Actor, "before/"+ofTemplate(tenant, name))
}

const waitingForSlot Mark = "waiting"
const beingSaved Mark = "saving"

func ownedBy(tenant string) Mark          { return Mark("own/" + tenant) }
func awakeIn(tenant string) Mark          { return Mark("awake/" + tenant) }
func activeIn(tenant string) Mark         { return Mark("restless/" + tenant) }
func foreignUserOf(tenant string) Mark    { return Mark("borrows/" + tenant) }
func onWorker(worker string) Mark         { return Mark("worker/" + worker) }
func toSaveOn(worker string) Mark         { return "unsaved/" + onWorker(worker) }
func ofTemplate(tenant, name string) Mark { return Mark("template/" + tenant + "/" + name) }
func keepsOlder(tenant string) Mark       { return Mark("older/" + tenant) }
func pins(tenant, snapshot string) Mark   { return "pins/" + usesSnapshot(tenant, snapshot) }

// actorKeys returns the keys under which an actor is listed and counted.
func actorKeys(actor *v1.Actor) Marks {
	tenant, status := actor.GetMetadata().GetTenant(), actor.GetStatus()
	keys := Marks{Counted: make([]Mark, 0, 8)}
	if !status.GetGolden() {
		keys.Counted = append(keys.Counted, ownedBy(tenant), ofTemplate(actor.GetSpec().TemplateIn(tenant)))
	}
	if owner, _ := actor.GetSpec().TemplateIn(tenant); owner != tenant {
		keys.Counted = append(keys.Counted, foreignUserOf(owner))
	}
	if status.GetWorker() != "" || status.GetGoal() == v1.Actor_RUNNING {
		keys.Listed = append(keys.Listed, activeIn(tenant))
	}
	if due := status.NextDue(); due != nil {
		keys.Listed = append(keys.Listed, dueAt(due))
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
func addWorkerKeys(keys *Marks, status *v1.ActorStatus) {
	if worker := status.SalvageWorker(); worker != "" {
		keys.Listed = append(keys.Listed, onWorker(worker))
	}
	if worker := status.Host(); worker != "" {
		keys.Listed = append(keys.Listed, onWorker(worker))
	}
	for _, worker := range status.GetStrandedOn() {
		keys.Listed = append(keys.Listed, onWorker(worker))
	}
	if status.GetPendingSnapshot() != "" || status.SalvageWorker() != "" {
		keys.Listed = append(keys.Listed, beingSaved)
	}
	if status.SaveAwaitsWorker() {
		keys.Listed = append(keys.Listed, toSaveOn(status.GetUnsavedOn()))
	}
}

func addKeptSnapshotKeys(keys *Marks, actor *v1.Actor) {
	tenant, status := actor.GetMetadata().GetTenant(), actor.GetStatus()
	for _, name := range status.GetSnapshots() {
		keys.Counted = append(keys.Counted, usesSnapshot(tenant, name))
	}
	if len(status.GetSnapshots()) > 1 && len(status.OlderAutomaticSnapshots()) > 0 {
		keys.Ranked = append(keys.Ranked, Rank{Line: keepsOlder(tenant), At: createTimeScore(actor)})
	}
	for _, pinned := range status.GetPinnedSnapshots() {
		keys.Listed = append(keys.Listed, pins(tenant, pinned.GetName()))
	}
}

// addSlotKeys counts an actor that waits for a slot or holds one.
func addSlotKeys(keys *Marks, tenant string, status *v1.ActorStatus) {
	if status.WaitsForSlot() {
		keys.Listed = append(keys.Listed, waitingForSlot)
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
func addUpgradeKeys(keys *Marks, actor *v1.Actor) {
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

package views

import (
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
)

// ActorsOn returns the actors that concern a worker: it has work to do for them, or data of theirs.
func (s State) ActorsOn(worker string) []*v1.Actor {
	return listed[*v1.Actor](s, kinds.Actor, onWorker(worker))
}

// ConcernsOf lists the same actors, for a reader that takes them page by page.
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
	return listed[*v1.Actor](s, kinds.Actor, restlessIn(tenant))
}

// Borrowers counts the actors of other tenants that are made from a tenant's templates.
func (s State) Borrowers(tenant string) int { return s.Count(kinds.Actor, borrowsFrom(tenant)) }

func ownedBy(tenant string) Mark     { return Mark("own/" + tenant) }
func awakeIn(tenant string) Mark     { return Mark("awake/" + tenant) }
func restlessIn(tenant string) Mark  { return Mark("restless/" + tenant) }
func borrowsFrom(tenant string) Mark { return Mark("borrows/" + tenant) }

const waitingForSlot Mark = "waiting"

func onWorker(worker string) Mark         { return Mark("worker/" + worker) }
func ofTemplate(tenant, name string) Mark { return Mark("template/" + tenant + "/" + name) }

func actorMarks(actor *v1.Actor) Marks {
	tenant, status := actor.GetMetadata().GetTenant(), actor.GetStatus()
	marks := Marks{Counted: make([]Mark, 0, 8)}
	addForkMarks(&marks, actor)
	if !status.GetGolden() {
		marks.Counted = append(marks.Counted, ownedBy(tenant), ofTemplate(actor.GetSpec().TemplateIn(tenant)))
	}
	if owner, _ := actor.GetSpec().TemplateIn(tenant); owner != tenant {
		marks.Counted = append(marks.Counted, borrowsFrom(owner))
	}
	addUpgradeMarks(&marks, actor)
	if status.GetWorker() != "" || status.GetGoal() == v1.Actor_RUNNING {
		marks.Listed = append(marks.Listed, restlessIn(tenant))
	}
	for _, name := range status.GetSnapshots() {
		marks.Counted = append(marks.Counted, usesSnapshot(tenant, name))
	}
	if len(status.GetSnapshots()) > 1 && len(status.OlderAutomaticSnapshots()) > 0 {
		marks.Ranked = append(marks.Ranked, Rank{Line: keepsOlder(tenant), At: made(actor)})
	}
	for _, pinned := range status.GetPinnedSnapshots() {
		marks.Listed = append(marks.Listed, pins(tenant, pinned.GetName()))
	}
	if worker := status.SalvageWorker(); worker != "" {
		marks.Listed = append(marks.Listed, onWorker(worker))
	}
	if worker := status.Host(); worker != "" {
		marks.Listed = append(marks.Listed, onWorker(worker))
	}
	for _, worker := range status.GetStrandedOn() {
		marks.Listed = append(marks.Listed, onWorker(worker))
	}
	if status.GetHoldsSlot() {
		marks.Counted = append(marks.Counted, awakeIn(tenant))
		addSlotMarks(&marks, status)
		addLimitMarks(&marks, inTenant(tenant), status.GetLimits())
	}
	if status.WaitsForSlot() {
		marks.Listed, marks.Counted = append(marks.Listed, waitingForSlot), append(marks.Counted, waitingForSlot)
	}
	return marks
}

func addSlotMarks(marks *Marks, status *v1.ActorStatus) {
	worker := onWorker(status.GetWorker())
	marks.Counted = append(marks.Counted, worker)
	if state := status.GetState(); state != v1.Actor_RUNNING && state != v1.Actor_RESUMING {
		marks.Counted = append(marks.Counted, "freeing/"+worker)
	}
	if reserved := status.GetReserved(); reserved != nil {
		marks.Summed = []Sum{{"cpu/" + worker, int(reserved.GetMilliCpu())}, {"memory/" + worker, int(reserved.GetMemoryBytes())}}
	}
}

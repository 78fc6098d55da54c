package actor

import (
	"fmt"
	"slices"

	"github.com/roost/roost/commands/decide/snapshot"
	"github.com/roost/roost/commands/decision"
	"github.com/roost/roost/commands/decision/rules"
	"github.com/roost/roost/projections/views"
	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/subjects"
)

// An actor keeps its newest snapshots, the one from before its last upgrade, and its pinned
// ones. A pinned snapshot stays until someone deletes it.
const (
	// maxRequestedPins is how many snapshots callers may have asked for. One more is refused.
	maxRequestedPins = 100
	// maxLossPins bounds the snapshots that are pinned after a loss. A loss cannot be refused, so one more replaces another.
	maxLossPins = 8
)

// surplusSnapshots returns the automatic snapshots that expire if the actor gets one more. The spared ones do not
// count, since the same decision pins them.
func (p Policy) surplusSnapshots(d decider, spared ...string) []string {
	automatic := slices.DeleteFunc(d.status.AutomaticSnapshots(), func(name string) bool { return slices.Contains(spared, name) })
	return automatic[:max(0, len(automatic)+1-max(p.KeepSnapshots, 1))]
}

func (d decider) isPinned(name string) bool {
	return d.status.Pin(name) != v1.PinnedSnapshot_REASON_UNSPECIFIED
}

// pinnedFor returns the names in the order in which they were pinned.
func (d decider) pinnedFor(reason v1.PinnedSnapshot_Reason) (names []string) {
	for _, pinned := range d.status.GetPinnedSnapshots() {
		if pinned.GetReason() == reason {
			names = append(names, pinned.GetName())
		}
	}
	return names
}

// roomForPin checks the limits on snapshots that a caller asks to keep. The others are bounded for each actor, and
// must never be refused, so the tenant's quota of snapshots is enforced only here.
func (d decider) roomForPin() error {
	if len(d.pinnedFor(v1.PinnedSnapshot_REQUESTED)) >= maxRequestedPins {
		return apierr.New(v1.Error_RESOURCE_EXHAUSTED,
			"%s keeps %d snapshots that were asked for, which is the limit; delete one, or ask for an `automatic` one",
			d.Ref, maxRequestedPins)
	}
	return rules.SnapshotCountQuota.Check(d.state.Tenant(d.Ref.Tenant), 1, d.state.ActorSnapshots)
}

// pinRequested does nothing for an empty name.
func (d decider) pinRequested(name string) decision.Outcome {
	if name == "" || d.status.Pin(name) == v1.PinnedSnapshot_REQUESTED {
		return decision.Outcome{}
	}
	return d.Record(&v1.ActorSnapshotPinned{Pinned: &v1.PinnedSnapshot{Name: name, Reason: v1.PinnedSnapshot_REQUESTED}})
}

// pinForLoss pins the last good snapshot from before a loss, if there is one. At the limit it replaces the one that was
// pinned last, so that the state from before the first losses is kept too.
func (d decider) pinForLoss(name string) decision.Outcome {
	if name == "" || d.isPinned(name) {
		return decision.Outcome{}
	}
	pinned := &v1.ActorSnapshotPinned{Pinned: &v1.PinnedSnapshot{Name: name, Reason: v1.PinnedSnapshot_DATA_LOSS}}
	if earlier := d.pinnedFor(v1.PinnedSnapshot_DATA_LOSS); len(earlier) >= maxLossPins {
		pinned.Replaces = earlier[len(earlier)-1]
	}
	return d.Record(pinned)
}

// withPinnedSnapshot adds to the description of a loss the snapshot that is pinned for it.
func withPinnedSnapshot(loss, pinned string) string {
	if loss == "" || pinned == "" {
		return loss
	}
	return fmt.Sprintf("%s; snapshot %q from before is kept", loss, pinned)
}

// newestWithMemory is the latest snapshot or, if that has no memory, the newest before it that has.
func (d decider) newestWithMemory() string {
	kept, latest := d.status.GetSnapshots(), d.status.GetLatestSnapshot()
	for _, name := range slices.Backward(kept[:slices.Index(kept, latest)+1]) {
		if d.state.Snapshot(d.Ref.Tenant, name).GetSpec().GetContent().GetScope() == v1.SnapshotSpec_FULL {
			return name
		}
	}
	return latest
}

// DeleteSnapshotVerb returns the command that deletes a snapshot. It is here since it changes the snapshot's actors.
func DeleteSnapshotVerb() decision.Verb {
	return decision.Rules[*v1.DeleteSnapshotRequest]{Decide: deleteSnapshot, Goal: decision.Gone}.Named(subjects.Delete)
}

// deleteSnapshot takes a snapshot from the actor that made it and from those that have pinned it. It is refused if anything
// else uses the snapshot.
func deleteSnapshot(state views.State, stamp decision.Stamp, _ *v1.DeleteSnapshotRequest) (outcome decision.Outcome, _ error) {
	ref := stamp.Ref
	found, err := snapshot.Usable(state, ref.Tenant, ref.Name)
	if err != nil {
		return outcome, err
	}
	holders := state.ActorsPinning(ref)
	creator := state.Actor(ref.Tenant, found.GetSpec().GetActor())
	if slices.Contains(creator.GetStatus().GetSnapshots(), ref.Name) &&
		creator.GetStatus().Pin(ref.Name) == v1.PinnedSnapshot_REASON_UNSPECIFIED {
		holders = append(holders, creator)
	}
	for _, holder := range holders {
		switch status := holder.GetStatus(); {
		case status.GetState() == v1.Actor_DELETING:
			return decision.Outcome{}, apierr.Precondition("%s is still needed by %s, which is being deleted", ref, kinds.RefOf(holder))
		case status.GetLatestSnapshot() == ref.Name:
			return decision.Outcome{}, apierr.Precondition(
				"%s is the latest of %s, which would wake from it; take another snapshot or revert the actor first",
				ref, kinds.RefOf(holder))
		}
		outcome = outcome.And(kinds.RefOf(holder), &v1.ActorSnapshotRemoved{Snapshot: ref.Name})
	}
	if others := state.SnapshotUsers(ref) - len(holders); others > 0 {
		return decision.Outcome{}, apierr.Precondition(
			"%s is in use by a tag, a template, a fork or a clone (%d in all); delete those first", ref, others)
	}
	return outcome.And(ref, &v1.SnapshotExpired{}), nil
}

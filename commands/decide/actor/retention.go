package actor

import (
	"fmt"
	"slices"

	"github.com/roost/roost/commands/decide/snapshot"
	"github.com/roost/roost/commands/decision"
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
	// maxLossPins bounds those from before a loss, since nobody can be refused a crash.
	maxLossPins = 8
)

// surplusSnapshots are those that have to go if one more is kept. Spared are pinned in the same decision.
func (s subject) surplusSnapshots(spared ...string) []string {
	automatic := slices.DeleteFunc(s.status.AutomaticSnapshots(), func(name string) bool { return slices.Contains(spared, name) })
	return automatic[:max(0, len(automatic)+1-max(s.policy.KeepSnapshots, 1))]
}

func (s subject) isPinned(name string) bool {
	return s.status.Pin(name) != v1.PinnedSnapshot_REASON_UNSPECIFIED
}

// pinnedFor returns the names in the order in which they were pinned.
func (s subject) pinnedFor(reason v1.PinnedSnapshot_Reason) (names []string) {
	for _, pinned := range s.status.GetPinnedSnapshots() {
		if pinned.GetReason() == reason {
			names = append(names, pinned.GetName())
		}
	}
	return names
}

func (s subject) roomForPin() error {
	if len(s.pinnedFor(v1.PinnedSnapshot_REQUESTED)) < maxRequestedPins {
		return nil
	}
	return apierr.New(v1.Error_RESOURCE_EXHAUSTED,
		"%s keeps %d snapshots that were asked for, which is the limit; delete one, or ask for an `automatic` one", s.Ref, maxRequestedPins)
}

// pinRequested does nothing for an empty name.
func (s subject) pinRequested(name string) decision.Outcome {
	if name == "" || s.status.Pin(name) == v1.PinnedSnapshot_REQUESTED {
		return decision.Outcome{}
	}
	return s.Record(&v1.ActorSnapshotPinned{Pinned: &v1.PinnedSnapshot{Name: name, Reason: v1.PinnedSnapshot_REQUESTED}})
}

// pinForLoss keeps the last good snapshot from before a loss, if there is one. At the limit it takes
// the place of the one that was pinned last, so that the state from before the first losses stays too.
func (s subject) pinForLoss(name string) decision.Outcome {
	if name == "" || s.isPinned(name) {
		return decision.Outcome{}
	}
	pinned := &v1.ActorSnapshotPinned{Pinned: &v1.PinnedSnapshot{Name: name, Reason: v1.PinnedSnapshot_DATA_LOSS}}
	if earlier := s.pinnedFor(v1.PinnedSnapshot_DATA_LOSS); len(earlier) >= maxLossPins {
		pinned.Replaces = earlier[len(earlier)-1]
	}
	return s.Record(pinned)
}

// withWayBack completes the account of a loss with the snapshot that is pinned for it.
func withWayBack(loss, pinned string) string {
	if loss == "" || pinned == "" {
		return loss
	}
	return fmt.Sprintf("%s; snapshot %q from before is kept", loss, pinned)
}

// newestWithMemory is the latest snapshot or, if that has no memory, the newest before it that has.
func (s subject) newestWithMemory() string {
	kept, latest := s.status.GetSnapshots(), s.status.GetLatestSnapshot()
	for _, name := range slices.Backward(kept[:slices.Index(kept, latest)+1]) {
		if s.state.Snapshot(s.Ref.Tenant, name).GetSpec().GetContent().GetScope() == v1.SnapshotSpec_FULL {
			return name
		}
	}
	return latest
}

// DeleteSnapshotVerb returns the command that deletes a snapshot. It is here since it changes the snapshot's actors.
func DeleteSnapshotVerb() decision.Verb {
	return decision.Rules[*v1.DeleteSnapshotRequest]{Decide: deleteSnapshot, Goal: decision.Gone}.Named(subjects.Delete)
}

// deleteSnapshot takes a snapshot from the actor that made it and from those that have pinned it. Any other user refuses it.
func deleteSnapshot(state views.State, stamp decision.Stamp, _ *v1.DeleteSnapshotRequest) (outcome decision.Outcome, _ error) {
	ref := stamp.Ref
	found, err := snapshot.Usable(state, ref.Tenant, ref.Name)
	if err != nil {
		return outcome, err
	}
	holders := state.ActorsPinning(ref)
	maker := state.Actor(ref.Tenant, found.GetSpec().GetActor())
	if slices.Contains(maker.GetStatus().GetSnapshots(), ref.Name) && maker.GetStatus().Pin(ref.Name) == v1.PinnedSnapshot_REASON_UNSPECIFIED {
		holders = append(holders, maker)
	}
	for _, holder := range holders {
		switch status := holder.GetStatus(); {
		case status.GetState() == v1.Actor_DELETING:
			return decision.Outcome{}, apierr.Precondition("%s is still needed by %s, which is being deleted", ref, kinds.RefOf(holder))
		case status.GetLatestSnapshot() == ref.Name:
			return decision.Outcome{}, apierr.Precondition("%s is the latest of %s, which would wake from it; take another snapshot or revert the actor first", ref, kinds.RefOf(holder))
		}
		outcome = outcome.And(kinds.RefOf(holder), &v1.ActorSnapshotRemoved{Snapshot: ref.Name})
	}
	if others := state.SnapshotUsers(ref) - len(holders); others > 0 {
		return decision.Outcome{}, apierr.Precondition("%s is in use by a tag, a template, a fork or a clone (%d in all); delete those first", ref, others)
	}
	return outcome.And(ref, &v1.SnapshotExpired{}), nil
}

package views

import (
	"iter"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
)

// ActorsPinning returns the actors that keep a snapshot until it is deleted.
func (s State) ActorsPinning(snapshot kinds.Ref) []*v1.Actor {
	return listed[*v1.Actor](s, kinds.Actor, pins(snapshot.Tenant, snapshot.Name))
}

// ActorsWithOlderSnapshots yields a tenant's actors that keep automatic snapshots beside their latest, oldest actor first.
func (s State) ActorsWithOlderSnapshots(tenant string) iter.Seq[*v1.Actor] {
	return inLine[*v1.Actor](s, kinds.Actor, keepsOlder(tenant))
}

func keepsOlder(tenant string) Mark { return Mark("older/" + tenant) }

func pins(tenant, snapshot string) Mark { return "pins/" + usesSnapshot(tenant, snapshot) }

// retain applies the events that change which snapshots an actor keeps, and leave its latest as it is.
func retain(s *v1.ActorStatus, event proto.Message) {
	switch e := event.(type) {
	case *v1.ActorSnapshotPinned:
		unpin(s, e.GetPinned().GetName(), e.GetReplaces())
		s.PinnedSnapshots = append(s.PinnedSnapshots, e.GetPinned())
	case *v1.ActorSnapshotRemoved:
		removeSnapshot(s, e.GetSnapshot())
	case *v1.ActorSalvageUploadStarted:
		s.SalvageUpload = e.GetUpload()
	case *v1.ActorSalvageUploadFailed:
		s.SalvageUpload = proto.CloneOf(s.GetSalvageUpload())
		s.SalvageUpload.Failure = e.GetFailure()
	case *v1.ActorSalvageUploaded:
		for _, salvage := range s.GetSalvage() {
			if salvage.GetPath() == s.GetSalvageUpload().GetPath() {
				salvage.Snapshot = e.GetSnapshot()
			}
		}
		s.Snapshots, s.SalvageUpload = append(s.Snapshots, e.GetSnapshot()), nil
	}
}

func unpin(s *v1.ActorStatus, names ...string) {
	s.PinnedSnapshots = slices.DeleteFunc(s.GetPinnedSnapshots(), func(pinned *v1.PinnedSnapshot) bool {
		return slices.Contains(names, pinned.GetName())
	})
}

func removeSnapshot(s *v1.ActorStatus, name string) {
	unpin(s, name)
	s.Snapshots = without(s.GetSnapshots(), name)
	for _, salvage := range s.GetSalvage() {
		if salvage.GetSnapshot() == name {
			salvage.Snapshot = ""
		}
	}
	// Without the snapshot from before it, an upgrade cannot be undone.
	if upgrade := s.GetUpgrade(); upgrade.GetPreviousSnapshot() == name {
		upgrade.PreviousTemplate, upgrade.PreviousSnapshot = "", ""
		if proto.Size(upgrade) == 0 {
			s.Upgrade = nil
		}
	}
}

// noteRecovery follows whether the memory in the latest snapshot may be used after a crash. It sees the
// actor as it was before the event. A new latest snapshot starts this over, in useSnapshot.
func noteRecovery(s *v1.ActorStatus, event proto.Message) {
	switch e := event.(type) {
	case *v1.ActorStarted:
		switch {
		case e.GetSource() == v1.ActorStarted_RECOVERED:
			s.Recovery = v1.Recovery_USED
		case e.GetExecutionType() == v1.ExecutableSpec_SANDBOX && (s.GetStartOptions().GetColdBoot() || e.GetDataLoss() != ""):
			s.Recovery = v1.Recovery_RULED_OUT
		}
	case *v1.ActorSuspended:
		if e.GetRecovered() {
			s.Recovery = v1.Recovery_USED
		}
	case *v1.ActorCrashed:
		// A SUSPENDED actor has not crashed anew: it has been saved, and is put back as it was.
		if s.GetRecovery() == v1.Recovery_USED && e.GetCause().OwnFault() && s.GetState() != v1.Actor_SUSPENDED {
			s.Recovery = v1.Recovery_RULED_OUT
		}
	}
}

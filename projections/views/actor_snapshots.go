package views

import (
	"slices"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	v1 "github.com/roost/roost/proto/roost/v1"
)

func (c actorChange) onSnapshotRequested(e *v1.ActorSnapshotRequested) {
	saving := c.saving()
	saving.RequestTime, saving.Failure = c.now, nil
	saving.Pin = saving.GetPin() || e.GetPin()
	c.saveNoLaterThan(c.now)
}

func (c actorChange) onSnapshotStarted(e *v1.ActorSnapshotStarted) {
	c.PendingSnapshot = e.GetSnapshot()
	saving := c.saving()
	saving.StartTime, saving.PausedTime = c.now, nil
}

func (c actorChange) onSnapshotTaken(e *v1.ActorSnapshotTaken) {
	saving := c.saving()
	c.setLatestSnapshot(e.GetSnapshot(), e.GetSnapshotBytes(), e.GetExpiredSnapshots())
	c.PendingSnapshot, c.SaveTime, c.FullySaved = "", saving.GetStartTime(), e.GetComplete()
	saving.NextTime, saving.Failure = e.GetNextTime(), nil
	// A request that came after this snapshot began needs another, unless the program has not run since.
	if e.GetComplete() || !saving.GetRequestTime().AsTime().After(c.GetSaveTime().AsTime()) {
		saving.RequestTime, saving.Pin = nil, false
	}
	c.saveNoLaterThan(saving.GetRequestTime())
}

func (c actorChange) onSnapshotFailed(e *v1.ActorSnapshotFailed) {
	c.PendingSnapshot = ""
	c.Saving = &v1.Saving{NextTime: e.GetNextTime(), Failure: e.GetFailure()}
}

func (c actorChange) onSnapshotPinned(e *v1.ActorSnapshotPinned) {
	c.unpin(e.GetPinned().GetName(), e.GetReplaces())
	c.PinnedSnapshots = append(c.PinnedSnapshots, e.GetPinned())
}

func (c actorChange) onSnapshotRemoved(e *v1.ActorSnapshotRemoved) {
	name := e.GetSnapshot()
	c.unpin(name)
	c.Snapshots = without(c.GetSnapshots(), name)
	for _, salvage := range c.GetSalvage() {
		if salvage.GetSnapshot() == name {
			salvage.Snapshot = ""
		}
	}
	// Without the snapshot from before it, an upgrade cannot be undone.
	if upgrade := c.GetUpgrade(); upgrade != nil && upgrade.GetPreviousSnapshot() == name {
		upgrade.PreviousTemplate, upgrade.PreviousSnapshot = "", ""
	}
}

func (c actorChange) onForked(e *v1.ActorForked) {
	c.setLatestSnapshot(e.GetSnapshot(), e.GetSnapshotBytes(), nil)
	c.Origin = &v1.ActorOrigin{Actor: c.GetOrigin().GetActor(), ActorUid: c.GetOrigin().GetActorUid(), Snapshot: e.GetSnapshot()}
}

func (c actorChange) onForkFailed(e *v1.ActorForkFailed) {
	c.setGoal(suspended)
	c.Failure, c.Message = e.GetFailure().GetCode(), e.GetFailure().GetMessage()
}

// onSalvaged notes that a worker which was lost has come back, and where it has set the actor's unsaved data aside.
func (c actorChange) onSalvaged(e *v1.ActorSalvaged) {
	const kept = 4
	salvage := e.GetSalvage()
	c.StrandedOn = without(c.GetStrandedOn(), salvage.GetWorker())
	if salvage.GetPath() != "" {
		c.Salvage = append(c.Salvage, salvage)
		c.Salvage = c.GetSalvage()[max(0, len(c.GetSalvage())-kept):]
	}
}

func (c actorChange) onSalvageUploadStarted(e *v1.ActorSalvageUploadStarted) {
	c.SalvageUpload = e.GetUpload()
}

func (c actorChange) onSalvageUploaded(e *v1.ActorSalvageUploaded) {
	for _, salvage := range c.GetSalvage() {
		if salvage.GetPath() == c.GetSalvageUpload().GetPath() {
			salvage.Snapshot = e.GetSnapshot()
		}
	}
	c.Snapshots, c.SalvageUpload = append(c.Snapshots, e.GetSnapshot()), nil
	c.noteSnapshotBytes(e.GetSnapshot(), e.GetSnapshotBytes())
}

func (c actorChange) onSalvageUploadFailed(e *v1.ActorSalvageUploadFailed) {
	c.SalvageUpload = proto.CloneOf(c.GetSalvageUpload()) // it may be shared with the event that started the upload
	c.SalvageUpload.Failure = e.GetFailure()
}

// setLatestSnapshot makes a snapshot the one that the actor wakes from, and drops the expired ones. It does nothing for "".
func (c actorChange) setLatestSnapshot(name string, bytes uint64, expired []string) {
	if name == "" {
		return
	}
	c.LatestSnapshot, c.Recovery = name, v1.Recovery_STATE_UNSPECIFIED
	c.Snapshots = without(c.GetSnapshots(), expired...)
	if !slices.Contains(c.GetSnapshots(), name) {
		c.Snapshots = append(c.Snapshots, name)
	}
	c.noteSnapshotBytes(name, bytes)
}

func (c actorChange) unpin(names ...string) {
	c.PinnedSnapshots = slices.DeleteFunc(c.GetPinnedSnapshots(), func(pinned *v1.PinnedSnapshot) bool {
		return slices.Contains(names, pinned.GetName())
	})
}

// saving returns status.saving for a change, and makes it if there is none.
func (c actorChange) saving() *v1.Saving {
	if c.GetSaving() == nil {
		c.Saving = &v1.Saving{}
	}
	return c.GetSaving()
}

// saveNoLaterThan brings the next snapshot forward to a time, if that is not nil.
func (c actorChange) saveNoLaterThan(due *timestamppb.Timestamp) {
	if due != nil {
		c.saving().NextTime = v1.Earlier(c.GetSaving().GetNextTime(), due)
	}
}

// normalizeSaving drops what no longer holds of the snapshots that are taken without a suspend. One that is under way
// ends with its attempt, and is then due again. An actor with no unsaved data has none to take.
func (c actorChange) normalizeSaving(newAttempt bool) {
	if newAttempt && c.IsSaving() {
		c.PendingSnapshot = ""
	}
	if c.GetUnsavedOn() == "" {
		c.Saving, c.FullySaved = nil, false
	}
	saving := c.GetSaving()
	if saving == nil {
		return
	}
	if !c.IsSaving() {
		saving.StartTime = nil
	}
	if c.GetState() != paused {
		saving.PausedTime = nil
	}
	if proto.Size(saving) == 0 {
		c.Saving = nil
	}
}

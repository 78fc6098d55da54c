package fleet

import (
	"cmp"
	"context"
	"io"
	"slices"

	"github.com/roost/roost/events/blob"
	"github.com/roost/roost/projections/views"
	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/workers/protocol"
	"github.com/roost/roost/workers/snapshots"
)

// FolderOf is the folder of the store that has a snapshot's own bytes.
func FolderOf(snapshot *v1.Snapshot) snapshots.Folder {
	return snapshots.Folder{TenantPrefix: snapshot.GetSpec().GetArea(), Name: snapshot.GetMetadata().GetName()}
}

// Open returns a snapshot's archive. For a copy that is under way, that is its source's.
func (s *Service) Open(ctx context.Context, ref kinds.Ref) (blob.Object, error) {
	file, err := s.open(ctx, ref)
	if apierr.Code(err) == v1.Error_DATA_LOSS {
		return s.open(ctx, ref) // the copy may just have ended, and its source gone
	}
	return file, err
}

func (s *Service) open(ctx context.Context, ref kinds.Ref) (blob.Object, error) {
	var snapshot *v1.Snapshot
	err := s.Store.Read(func(state views.State) {
		snapshot = state.Snapshot(ref.Tenant, ref.Name)
		for snapshot.GetStatus().GetNeedsSource() {
			snapshot = state.Snapshot(snapshot.GetSpec().GetSourceTenant(), snapshot.GetSpec().GetSourceName())
		}
	})
	if err != nil || snapshot == nil {
		return nil, cmp.Or(err, apierr.New(v1.Error_DATA_LOSS, "snapshot %q is not on record", ref.Name))
	}
	return s.Snapshots.Open(ctx, FolderOf(snapshot), snapshot.GetSpec().GetContent().GetDigest())
}

// openNeeded returns a snapshot's archive, if an actor on the worker needs it.
func (w WorkerService) openNeeded(ctx context.Context, ref kinds.Ref) (blob.Object, error) {
	needed := false
	err := w.Store.Read(func(state views.State) {
		needed = slices.ContainsFunc(state.ActorsOn(w.worker), func(actor *v1.Actor) bool {
			return actor.GetStatus().GetWorker() == w.worker && needsSnapshot(state, actor, ref)
		})
	})
	if err == nil && !needed {
		err = apierr.New(v1.Error_PERMISSION_DENIED, "no actor on worker %q is waking from %s", w.worker, ref)
	}
	if err != nil {
		return nil, err
	}
	return w.Open(ctx, ref)
}

// needsSnapshot reports whether the actor is waking from a snapshot or with it as its code, or has crashed and is being compared with it.
func needsSnapshot(state views.State, actor *v1.Actor, ref kinds.Ref) bool {
	isCodeOf := func(template *v1.Template) bool { return kinds.RefOf(state.BundleOf(template)) == ref }
	switch actor.GetStatus().GetState() {
	case v1.Actor_RESUMING:
		return sourceOf(state, actor) == ref || isCodeOf(state.TemplateOf(actor)) || isCodeOf(previousTemplate(state, actor))
	case v1.Actor_SUSPENDING:
		return sourceOf(state, actor) == ref && recoverable(state, actor)
	default:
		return false
	}
}

// Upload stores the archive of an actor's pending snapshot, or of its salvaged data, and returns
// its tenant prefix and its content. It returns ABORTED for any attempt but the current one.
func (w WorkerService) Upload(ctx context.Context, upload protocol.Upload, write func(io.Writer) error) (*v1.SnapshotSpec, error) {
	folder, err := w.folderFor(upload)
	if err != nil {
		return nil, err
	}
	_, busy := w.uploading.LoadOrStore(folder, true)
	if busy {
		return nil, apierr.New(v1.Error_UNAVAILABLE, "an earlier upload of snapshot %q has yet to end", folder.Name)
	}
	defer w.uploading.Delete(folder)
	content, err := w.Snapshots.Store(ctx, folder, upload.Scope, write)
	return &v1.SnapshotSpec{Area: folder.TenantPrefix, Content: content}, err
}

// folderFor returns the folder of the snapshot that the log expects from this worker and attempt.
func (w WorkerService) folderFor(upload protocol.Upload) (folder snapshots.Folder, err error) {
	ref := upload.Actor
	err = w.Store.Read(func(state views.State) {
		actor := state.Actor(ref.Tenant, ref.Name)
		status := actor.GetStatus()
		folder.TenantPrefix = state.Tenant(ref.Tenant).GetMetadata().GetUid()
		switch {
		case actor.GetMetadata().GetUid() != upload.UID:
		case upload.Attempt == v1.SalvageAttempt && status.SalvageWorker() == w.worker:
			folder.Name = status.GetSalvageUpload().GetSnapshot()
		case upload.Attempt == status.GetAttempt() && status.GetWorker() == w.worker:
			folder.Name = status.GetPendingSnapshot()
		}
	})
	if err == nil && folder.Name == "" {
		err = apierr.New(v1.Error_ABORTED, "%s no longer wants a snapshot of attempt %d from worker %q", ref, upload.Attempt, w.worker)
	}
	return folder, err
}

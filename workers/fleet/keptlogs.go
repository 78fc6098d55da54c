package fleet

import (
	"context"
	"errors"
	"io/fs"
	"path"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/roost/roost/events/blob"
	"github.com/roost/roost/projections/views"
	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
)

// An actor's kept logs are one object under its tenant's prefix, which each worker that has the actor
// replaces. So they cost no event, and a late upload can at worst put an older end back.
const (
	logsFolder       = "_logs"
	maxKeptLogsBytes = 6 << 20
	// keptLogsTimeout is how long a start waits for a store that is silent.
	keptLogsTimeout = 2 * time.Second
)

func logsFolderOf(state views.State, tenant string) string {
	if prefix := state.Tenant(tenant).GetMetadata().GetUid(); prefix != "" {
		return prefix + "/" + logsFolder
	}
	return ""
}

// logsKey is empty once the tenant is gone.
func (s *Service) logsKey(actor kinds.Ref, uid string) (key string, _ error) {
	err := s.Store.Read(func(state views.State) {
		if folder := logsFolderOf(state, actor.Tenant); folder != "" {
			key = folder + "/" + actor.Name + "." + uid
		}
	})
	return key, err
}

// KeptLogs returns nil for an actor that has none.
func (s *Service) KeptLogs(ctx context.Context, actor kinds.Ref, uid string) (*v1.KeptLogs, error) {
	key, err := s.logsKey(actor, uid)
	if key == "" {
		return nil, err
	}
	wire, err := blob.Read(ctx, s.Snapshots.Blobs, key, maxKeptLogsBytes)
	kept := &v1.KeptLogs{}
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, nil
	case err != nil:
		return nil, err
	case proto.Unmarshal(wire, kept) != nil:
		return nil, apierr.New(v1.Error_DATA_LOSS, "the stored logs of %s are damaged; its next start begins new ones", actor)
	}
	return kept, nil
}

// logsFor is what an actor's next start begins its logs with. No start fails for want of them.
func (w WorkerService) logsFor(ctx context.Context, actor kinds.Ref, uid string, status *v1.ActorStatus) *v1.KeptLogs {
	// The store is not asked if the worker still has the logs, or if the actor has never run and so has none.
	if status.GetUnsavedOn() == w.worker || status.GetUsage().GetAwakeTime() == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, keptLogsTimeout)
	defer cancel()
	kept, _ := w.KeptLogs(ctx, actor, uid)
	return kept
}

// KeepLogs returns ABORTED unless the actor is the worker's.
func (w WorkerService) KeepLogs(ctx context.Context, ref kinds.Ref, uid string, kept *v1.KeptLogs) error {
	var actor *v1.Actor
	if err := w.Store.Read(func(state views.State) { actor = state.Actor(ref.Tenant, ref.Name) }); err != nil {
		return err
	}
	key, err := w.logsKey(ref, uid)
	if err != nil {
		return err
	}
	if key == "" || actor.GetMetadata().GetUid() != uid || actor.GetStatus().Host() != w.worker {
		return apierr.New(v1.Error_ABORTED, "%s is no longer on worker %q", ref, w.worker)
	}
	wire, err := proto.Marshal(kept)
	if err != nil {
		return err
	}
	return blob.Write(ctx, w.Snapshots.Blobs, key, wire)
}

// EraseLogs erases those of an actor that has been deleted.
func (s *Service) EraseLogs(ctx context.Context, actor kinds.Ref, uid string) error {
	key, err := s.logsKey(actor, uid)
	if key == "" {
		return err
	}
	return s.Snapshots.Blobs.Remove(ctx, key)
}

// SweepLogs erases a tenant's logs whose actors no longer exist.
func (s *Service) SweepLogs(ctx context.Context, tenant string) error {
	var folder string
	if err := s.Store.Read(func(state views.State) { folder = logsFolderOf(state, tenant) }); folder == "" {
		return err
	}
	var orphans []string
	isOrphan := func(key string) (orphan bool) {
		name, uid, _ := strings.Cut(path.Base(key), ".")
		err := s.Store.Read(func(state views.State) { orphan = state.Actor(tenant, name).GetMetadata().GetUid() != uid })
		return err == nil && orphan
	}
	err := s.Snapshots.Blobs.Walk(ctx, folder, func(info blob.Info) error {
		if isOrphan(info.Key) {
			orphans = append(orphans, info.Key)
		}
		return nil
	})
	if err == nil && len(orphans) > 0 {
		err = s.CatchUp(ctx)
	}
	for _, key := range orphans {
		if err == nil && isOrphan(key) {
			err = s.Snapshots.Blobs.Remove(ctx, key)
		}
	}
	return err
}

package desk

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

// An actor's kept logs are one object in its tenant's area, which each worker that has the actor
// replaces. So they cost no event, and a late upload can at worst put an older end back.
const (
	logsFolder       = "_logs"
	maxKeptLogsBytes = 6 << 20
)

func logsFolderOf(s views.State, tenant string) string {
	if area := s.Tenant(tenant).GetMetadata().GetUid(); area != "" {
		return area + "/" + logsFolder
	}
	return ""
}

// logsKey is empty once the tenant is gone.
func (d *Desk) logsKey(actor kinds.Ref, uid string) (key string, _ error) {
	err := d.Store.Read(func(s views.State) {
		if folder := logsFolderOf(s, actor.Tenant); folder != "" {
			key = folder + "/" + actor.Name + "." + uid
		}
	})
	return key, err
}

// KeptLogs returns nil for an actor that has none.
func (d *Desk) KeptLogs(ctx context.Context, actor kinds.Ref, uid string) (*v1.KeptLogs, error) {
	key, err := d.logsKey(actor, uid)
	if key == "" {
		return nil, err
	}
	wire, err := blob.Read(ctx, d.Snapshots.Blobs, key, maxKeptLogsBytes)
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
func (c Counter) logsFor(ctx context.Context, actor kinds.Ref, uid string, status *v1.ActorStatus) *v1.KeptLogs {
	// An actor that has never given up a slot has none, so its first wake is spared the store's answer.
	if status.GetUnsavedOn() == c.worker || status.GetUsage().GetAwakeTime() == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second) // nor waits long for a store that is silent
	defer cancel()
	kept, _ := c.KeptLogs(ctx, actor, uid)
	return kept
}

// KeepLogs returns ABORTED unless the actor is the worker's.
func (c Counter) KeepLogs(ctx context.Context, ref kinds.Ref, uid string, kept *v1.KeptLogs) error {
	var actor *v1.Actor
	if err := c.Store.Read(func(s views.State) { actor = s.Actor(ref.Tenant, ref.Name) }); err != nil {
		return err
	}
	key, err := c.logsKey(ref, uid)
	if err != nil {
		return err
	}
	if key == "" || actor.GetMetadata().GetUid() != uid || actor.GetStatus().Host() != c.worker {
		return apierr.New(v1.Error_ABORTED, "%s is no longer on worker %q", ref, c.worker)
	}
	wire, err := proto.Marshal(kept)
	if err != nil {
		return err
	}
	return blob.Write(ctx, c.Snapshots.Blobs, key, wire)
}

// EraseLogs erases those of an actor that has been deleted.
func (d *Desk) EraseLogs(ctx context.Context, actor kinds.Ref, uid string) error {
	key, err := d.logsKey(actor, uid)
	if key == "" {
		return err
	}
	return d.Snapshots.Blobs.Remove(ctx, key)
}

// SweepLogs erases a tenant's logs whose actors no longer exist.
func (d *Desk) SweepLogs(ctx context.Context, tenant string) error {
	var folder string
	if err := d.Store.Read(func(s views.State) { folder = logsFolderOf(s, tenant) }); folder == "" {
		return err
	}
	var strays []string
	isStray := func(key string) (stray bool) {
		name, uid, _ := strings.Cut(path.Base(key), ".")
		return d.Store.Read(func(s views.State) { stray = s.Actor(tenant, name).GetMetadata().GetUid() != uid }) == nil && stray
	}
	err := d.Snapshots.Blobs.Walk(ctx, folder, func(info blob.Info) error {
		if isStray(info.Key) {
			strays = append(strays, info.Key)
		}
		return nil
	})
	if err == nil && len(strays) > 0 {
		err = d.CatchUp(ctx)
	}
	for _, key := range strays {
		if err == nil && isStray(key) {
			err = d.Snapshots.Blobs.Remove(ctx, key)
		}
	}
	return err
}

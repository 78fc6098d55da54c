package host

import (
	"context"
	"errors"
	"os"
	"time"

	"github.com/roost/roost/proto/apierr"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/workers/internal/disk"
	"github.com/roost/roost/workers/internal/sandbox"
	"github.com/roost/roost/workers/internal/snapshots"
)

// checkpoint lets open requests finish, and then ends the program and leaves its memory in
// the folder. Only the first part hurries once ctx ends. After an error the program is held, if it can be.
func (t *tender) checkpoint(ctx context.Context) error {
	p, checkpoint := t.program, t.folder.checkpoint()
	t.agent.heedLease(p) // open requests may finish if the lease is back
	t.endVisit(ctx, t.agent.config.Timeouts.Drain)
	inTime, cancel := context.WithTimeout(t.agent.patient, t.agent.config.Timeouts.Snapshot)
	defer cancel()
	err := errors.Join(p.freezeFor(paused, true), os.RemoveAll(t.folder.spent()), os.RemoveAll(string(checkpoint)), os.Mkdir(string(checkpoint), 0o700))
	if err == nil {
		err = p.run.Checkpoint(inTime, string(checkpoint))
	}
	switch {
	case err == nil:
		t.kill()
		err = checkpoint.Seal()
	case !p.run.HasExited():
		p.held = true
		return t.snapshotFault("saving its memory, which stays frozen on the worker for a resume or another suspend,", err)
	case p.run.Exit().Over != nil:
		return programFault("%s", p.run.Exit())
	}
	if err != nil {
		_ = os.RemoveAll(string(checkpoint)) // without a seal it counts for nothing
		return t.snapshotFault("saving its memory, which is lost with that,", err)
	}
	return nil
}

// save makes a snapshot of the folder, with the memory if that has any.
func (t *tender) save(ctx context.Context, actor *v1.Actor) (*v1.SnapshotContent, error) {
	config, checkpoint := t.agent.config, t.folder.checkpoint()
	if !checkpoint.Exists() || checkpoint.Verify() != nil {
		stored, err := config.Server.Save(ctx, actor, v1.SnapshotSpec_DATA, t.folder.data())
		return stored.GetContent(), err
	}
	needs, err := sandbox.Needs(string(checkpoint))
	if err == nil {
		err = checkpoint.AddData(ctx, t.folder.data())
	}
	if err != nil {
		return nil, err
	}
	stored, err := config.Server.Save(ctx, actor, v1.SnapshotSpec_FULL, string(checkpoint))
	if err != nil {
		return nil, err
	}
	if t.superseded != nil {
		config.Cache.Drop(t.superseded)
	}
	config.Cache.KeepCheckpoint(stored, checkpoint)
	stored.Content.Needs = needs
	return stored.GetContent(), nil
}

// restore fills an empty data directory and, from a FULL snapshot, the folder's checkpoint.
func (t *tender) restore(ctx context.Context, snapshot *v1.Snapshot, into string) error {
	a, content := t.agent, snapshot.GetSpec().GetContent()
	ctx, cancel := context.WithTimeout(ctx, a.config.Timeouts.Snapshot)
	defer cancel()
	fromCache, fromServer := t.restoreCachedData, a.config.Server.Restore
	if content.GetScope() == v1.SnapshotSpec_FULL {
		fromCache, fromServer = t.restoreCachedCheckpoint, t.fetchCheckpoint
	}
	began, source := time.Now(), a.metrics.fromCache
	if !fromCache(ctx, snapshot, into) {
		if ctx.Err() != nil {
			return ctx.Err()
		}
		a.config.Cache.Drop(snapshot.GetSpec())
		if err := errors.Join(disk.RemoveAll(into), os.Mkdir(into, 0o700)); err != nil {
			return err
		}
		if err := fromServer(ctx, snapshot, into); err != nil {
			return err
		}
		source = a.metrics.fromServer
	}
	if t.superseded = nil; content.GetScope() == v1.SnapshotSpec_FULL && snapshot.GetSpec().GetActorUid() == t.uid {
		t.superseded = snapshot.GetSpec()
	}
	source.Inc()
	a.metrics.restores.Observe(time.Since(began).Seconds())
	return nil
}

func (t *tender) restoreCachedData(ctx context.Context, snapshot *v1.Snapshot, into string) bool {
	file := t.agent.config.Cache.Open(snapshot.GetSpec())
	return file != nil && errors.Join(snapshots.Unpack(ctx, file, snapshot, into), file.Close()) == nil
}

func (t *tender) restoreCachedCheckpoint(ctx context.Context, snapshot *v1.Snapshot, into string) bool {
	checkpoint := t.folder.checkpoint()
	return t.agent.config.Cache.Link(snapshot.GetSpec(), checkpoint) && checkpoint.Verify() == nil && checkpoint.ExtractData(ctx, into) == nil
}

func (t *tender) fetchCheckpoint(ctx context.Context, snapshot *v1.Snapshot, into string) error {
	checkpoint := t.folder.checkpoint()
	if err := errors.Join(os.RemoveAll(string(checkpoint)), os.Mkdir(string(checkpoint), 0o700)); err != nil {
		return err
	}
	if err := t.agent.config.Server.Restore(ctx, snapshot, string(checkpoint)); err != nil {
		return errors.Join(err, os.RemoveAll(string(checkpoint)))
	}
	if checkpoint.Verify() != nil {
		return apierr.New(v1.Error_DATA_LOSS, "snapshot %q is damaged: its memory changed before it was stored", snapshot.GetMetadata().GetName())
	}
	t.agent.config.Cache.KeepCheckpoint(snapshot.GetSpec(), checkpoint)
	return checkpoint.ExtractData(ctx, into)
}

package agent

import (
	"context"
	"errors"
	"os"
	"time"

	"github.com/roost/roost/proto/apierr"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/sys/disk"
	"github.com/roost/roost/workers/runtime/sandbox"
	"github.com/roost/roost/workers/snapshots"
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
		err = t.agent.roomToSave(p.run.MemoryBytes())
	}
	if err == nil {
		// Sealed while the sandbox is still there, so that no kill of the worker finds the memory in neither.
		err = p.run.Checkpoint(inTime, string(checkpoint), func() error {
			if err := p.volumes.recordIn(inTime, string(checkpoint), true); err != nil {
				return err
			}
			return checkpoint.Seal()
		})
	}
	if err == nil {
		t.kill()
		return nil
	}
	_ = os.RemoveAll(string(checkpoint)) // without a seal it counts for nothing
	switch {
	case !p.run.HasExited():
		p.held = true
		return t.agent.snapshotFault("saving its memory, which stays frozen on the worker for a resume or another suspend,", err)
	case p.run.Exit().Over != nil:
		return programFault("%s", p.run.Exit())
	default:
		return t.agent.snapshotFault("saving its memory, which is lost with that,", err)
	}
}

// save makes a snapshot of the folder, with the memory if that has any.
func (t *tender) save(ctx context.Context, actor *v1.Actor) (*v1.SnapshotContent, error) {
	stored, err := t.agent.saveState(ctx, actor, t.folder.data(), t.folder.checkpoint())
	t.cache(stored, t.folder.checkpoint())
	return stored.GetContent(), err
}

// saveState uploads a data directory, together with a checkpoint if that exists and is whole.
func (a *Agent) saveState(ctx context.Context, actor *v1.Actor, data string, checkpoint snapshots.Checkpoint) (*v1.SnapshotSpec, error) {
	if !checkpoint.Exists() || checkpoint.Verify() != nil {
		return a.upload(ctx, actor, v1.SnapshotSpec_DATA, data)
	}
	if err := a.roomToSave(disk.Usage(data)); err != nil {
		return nil, err
	}
	if err := checkpoint.AddData(ctx, data); err != nil {
		return nil, err
	}
	return a.upload(ctx, actor, v1.SnapshotSpec_FULL, string(checkpoint))
}

// upload stores a data directory or, with the scope FULL, a checkpoint that has one. It returns nil with an error.
func (a *Agent) upload(ctx context.Context, actor *v1.Actor, scope v1.SnapshotSpec_Scope, dir string) (stored *v1.SnapshotSpec, err error) {
	var needs *v1.SandboxPlatform
	if scope == v1.SnapshotSpec_FULL {
		if needs, err = sandbox.Needs(dir); err != nil {
			return nil, err
		}
	}
	began := time.Now()
	if stored, err = a.config.Server.Save(ctx, actor, scope, dir); err != nil {
		return nil, err
	}
	stored.Content.Needs = needs
	a.metrics.saves.Observe(time.Since(began).Seconds())
	a.metrics.sizes.Observe(float64(stored.GetContent().GetSizeBytes()))
	return stored, nil
}

// cache keeps the checkpoint of a snapshot with memory for the next wake, in place of the actor's earlier one.
func (t *tender) cache(stored *v1.SnapshotSpec, checkpoint snapshots.Checkpoint) {
	if stored.GetContent().GetScope() != v1.SnapshotSpec_FULL {
		return
	}
	if t.superseded != nil {
		t.agent.config.Cache.Drop(t.superseded)
	}
	t.agent.config.Cache.KeepCheckpoint(stored, checkpoint)
	t.superseded = stored
}

// restore fills an empty data directory and, from a FULL snapshot, makes the checkpoint.
func (t *tender) restore(ctx context.Context, snapshot *v1.Snapshot, into string, checkpoint snapshots.Checkpoint) error {
	a, content := t.agent, snapshot.GetSpec().GetContent()
	ctx, cancel := context.WithTimeout(ctx, a.config.Timeouts.Snapshot)
	defer cancel()
	fromCache := func() bool { return t.restoreCachedData(ctx, snapshot, into) }
	fromServer := func() error { return a.config.Server.Restore(ctx, snapshot, into) }
	if content.GetScope() == v1.SnapshotSpec_FULL {
		fromCache = func() bool { return t.restoreCachedCheckpoint(ctx, snapshot, into, checkpoint) }
		fromServer = func() error { return t.fetchCheckpoint(ctx, snapshot, into, checkpoint) }
	}
	began, source := time.Now(), a.metrics.fromCache
	if !fromCache() {
		if ctx.Err() != nil {
			return ctx.Err()
		}
		a.config.Cache.Drop(snapshot.GetSpec())
		if err := errors.Join(disk.RemoveAll(into), os.Mkdir(into, 0o700)); err != nil {
			return err
		}
		if err := fromServer(); err != nil {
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

func (t *tender) restoreCachedCheckpoint(ctx context.Context, snapshot *v1.Snapshot, into string, checkpoint snapshots.Checkpoint) bool {
	return t.agent.config.Cache.Link(snapshot.GetSpec(), checkpoint) && checkpoint.Verify() == nil && checkpoint.ExtractData(ctx, into) == nil
}

func (t *tender) fetchCheckpoint(ctx context.Context, snapshot *v1.Snapshot, into string, checkpoint snapshots.Checkpoint) error {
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

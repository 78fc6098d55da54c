package actor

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

// checkpoint lets open requests finish, and then ends the sandbox and leaves its memory in the folder.
// The end of ctx cuts only the first part short. After an error the program is preserved, unless it has exited.
func (r *runner) checkpoint(ctx context.Context) error {
	m, p := r.manager, r.program
	m.applyLease(p) // open requests can finish if the lease is back
	r.deactivate(ctx, m.config.Timeouts.Drain)
	err := r.writeCheckpoint(p)
	if err == nil {
		r.kill()
		return nil
	}
	_ = os.RemoveAll(string(r.folder.checkpoint())) // what is left has no seal, and so does not count
	switch {
	case !p.run.HasExited():
		p.preserved = true
		return m.snapshotError("saving its memory, which stays frozen on the worker for a resume or another suspend,", err)
	case p.run.Exit().Over != nil:
		return programError("%s", p.run.Exit())
	default:
		return m.snapshotError("saving its memory, which is lost with that,", err)
	}
}

// writeCheckpoint freezes a sandbox, and replaces the folder's checkpoint with its memory.
func (r *runner) writeCheckpoint(p *program) error {
	ctx, cancel := context.WithTimeout(r.node.Graceful, r.manager.config.Timeouts.Snapshot)
	defer cancel()
	checkpoint := r.folder.checkpoint()
	dir := string(checkpoint)
	err := errors.Join(
		p.freezeFor(reasonPaused),
		os.RemoveAll(r.folder.consumedCheckpoint()),
		os.RemoveAll(dir),
		os.Mkdir(dir, 0o700))
	if err != nil {
		return err
	}
	if err := r.manager.makeRoom(p.run.MemoryBytes()); err != nil {
		return err
	}
	// It is sealed while the sandbox still exists, so that whenever the agent is killed, the memory is in one or the other.
	return p.run.Checkpoint(ctx, dir, func() error {
		if err := p.volumes.recordIn(ctx, dir, true); err != nil {
			return err
		}
		return checkpoint.Seal()
	})
}

// saveFolder uploads the folder's data directory as a snapshot, with its checkpoint if it has one. No program may be running.
func (r *runner) saveFolder(ctx context.Context, actor *v1.Actor) (*v1.SnapshotContent, error) {
	stored, err := r.manager.saveState(ctx, actor, r.folder.data(), r.folder.checkpoint())
	r.cacheMemory(stored, r.folder.checkpoint())
	return stored.GetContent(), err
}

// saveState uploads a data directory, together with a checkpoint if that exists and is undamaged.
func (m *Manager) saveState(ctx context.Context, actor *v1.Actor, data string, checkpoint snapshots.Checkpoint) (*v1.SnapshotSpec, error) {
	if !checkpoint.Exists() || checkpoint.Verify() != nil {
		return m.upload(ctx, actor, v1.SnapshotSpec_DATA, data)
	}
	if err := m.makeRoom(disk.Usage(data)); err != nil {
		return nil, err
	}
	if err := checkpoint.AddData(ctx, data); err != nil {
		return nil, err
	}
	return m.upload(ctx, actor, v1.SnapshotSpec_FULL, string(checkpoint))
}

// upload stores a data directory or, with the scope FULL, a checkpoint that includes one. With an error it returns nil.
func (m *Manager) upload(ctx context.Context, actor *v1.Actor, scope v1.SnapshotSpec_Scope, dir string) (*v1.SnapshotSpec, error) {
	var needs *v1.SandboxPlatform
	if scope == v1.SnapshotSpec_FULL {
		var err error
		if needs, err = sandbox.Needs(dir); err != nil {
			return nil, err
		}
	}
	began := time.Now()
	stored, err := m.config.Server.Save(ctx, actor, scope, dir)
	if err != nil {
		return nil, err
	}
	stored.Content.Needs = needs
	m.metrics.saves.Observe(time.Since(began).Seconds())
	m.metrics.sizes.Observe(float64(stored.GetContent().GetSizeBytes()))
	return stored, nil
}

// cacheMemory keeps the checkpoint of a FULL snapshot for the next wake, in place of the actor's earlier one. It ignores any other, and nil.
func (r *runner) cacheMemory(stored *v1.SnapshotSpec, checkpoint snapshots.Checkpoint) {
	if stored.GetContent().GetScope() != v1.SnapshotSpec_FULL {
		return
	}
	cache := r.manager.config.SnapshotCache
	if r.cachedMemory != nil {
		cache.Drop(r.cachedMemory)
	}
	cache.KeepCheckpoint(stored, checkpoint)
	r.cachedMemory = stored
}

// restoreSnapshot fills an empty data directory from the cache or else from the server. From a FULL snapshot it makes the checkpoint too.
func (r *runner) restoreSnapshot(ctx context.Context, snapshot *v1.Snapshot, into string, checkpoint snapshots.Checkpoint) error {
	m := r.manager
	ctx, cancel := context.WithTimeout(ctx, m.config.Timeouts.Snapshot)
	defer cancel()
	began, source := time.Now(), m.metrics.fromCache
	if !m.restoreFromCache(ctx, snapshot, into, checkpoint) {
		if ctx.Err() != nil {
			return ctx.Err()
		}
		m.config.SnapshotCache.Drop(snapshot.GetSpec())
		if err := errors.Join(disk.RemoveAll(into), os.Mkdir(into, 0o700)); err != nil {
			return err
		}
		if err := m.restoreFromServer(ctx, snapshot, into, checkpoint); err != nil {
			return err
		}
		source = m.metrics.fromServer
	}
	r.cachedMemory = nil
	// Other actors may need a snapshot that is not this one's own, so its next snapshot does not replace that.
	if includesMemory(snapshot) && snapshot.GetSpec().GetActorUid() == r.uid {
		r.cachedMemory = snapshot.GetSpec()
	}
	source.Inc()
	m.metrics.restores.Observe(time.Since(began).Seconds())
	return nil
}

func includesMemory(snapshot *v1.Snapshot) bool {
	return snapshot.GetSpec().GetContent().GetScope() == v1.SnapshotSpec_FULL
}

// restoreFromCache returns false if the cache has no sound copy. It may have written a part by then.
func (m *Manager) restoreFromCache(ctx context.Context, snapshot *v1.Snapshot, into string, checkpoint snapshots.Checkpoint) bool {
	cache := m.config.SnapshotCache
	if includesMemory(snapshot) {
		return cache.Link(snapshot.GetSpec(), checkpoint) && checkpoint.Verify() == nil && checkpoint.ExtractData(ctx, into) == nil
	}
	file := cache.Open(snapshot.GetSpec())
	return file != nil && errors.Join(snapshots.Unpack(ctx, file, snapshot, into), file.Close()) == nil
}

func (m *Manager) restoreFromServer(ctx context.Context, snapshot *v1.Snapshot, into string, checkpoint snapshots.Checkpoint) error {
	if !includesMemory(snapshot) {
		return m.config.Server.Restore(ctx, snapshot, into)
	}
	dir := string(checkpoint)
	if err := errors.Join(os.RemoveAll(dir), os.Mkdir(dir, 0o700)); err != nil {
		return err
	}
	if err := m.config.Server.Restore(ctx, snapshot, dir); err != nil {
		return errors.Join(err, os.RemoveAll(dir))
	}
	if checkpoint.Verify() != nil {
		return apierr.New(v1.Error_DATA_LOSS, "snapshot %q is damaged: its memory changed before it was stored", snapshot.GetMetadata().GetName())
	}
	m.config.SnapshotCache.KeepCheckpoint(snapshot.GetSpec(), checkpoint)
	return checkpoint.ExtractData(ctx, into)
}

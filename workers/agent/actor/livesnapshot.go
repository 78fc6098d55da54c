package actor

import (
	"context"
	"errors"
	"io"
	"os"

	"go.uber.org/zap"

	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/syntax/quantity"
	"github.com/roost/roost/proto/sys/disk"
	"github.com/roost/roost/workers/snapshots"
	"github.com/roost/roost/workers/snapshots/archive"
)

// A live snapshot is one of an actor that stays RUNNING or PAUSED. The program is frozen
// only while its state is copied to the staging directory, and not for the upload.

var errExited = errors.New("the program has exited")

// takeLiveSnapshot takes the snapshot that the server wants of this attempt, if it wants one. A failure leaves the actor as it is.
func (r *runner) takeLiveSnapshot(ctx context.Context, actor *v1.Actor) {
	r.manager.mu.RLock()
	status := r.status
	r.manager.mu.RUnlock()
	name := status.GetPendingSnapshot()
	if !status.IsSaving() || status.GetAttempt() != actor.GetStatus().GetAttempt() || name == r.lastLiveSnapshot {
		return
	}
	r.lastLiveSnapshot = name
	saveCtx, cancel := context.WithTimeout(ctx, r.manager.config.Timeouts.Snapshot)
	defer cancel()
	var (
		content *v1.SnapshotContent
		err     error
	)
	if r.program == nil {
		content, err = r.saveFolder(saveCtx, actor)
	} else {
		content, err = r.saveCopy(saveCtx, actor, status.GetSaving().GetRequestTime() != nil)
	}
	if ctx.Err() != nil || errors.Is(err, errExited) {
		return // the server drops the snapshot with the attempt, or with the crash
	}
	complete := r.program == nil || content.GetScope() == v1.SnapshotSpec_FULL && len(status.GetVolumes()) == 0
	if err != nil {
		r.logger.Warn("a snapshot could not be taken", zap.Error(err))
	} else if status.GetState() == v1.Actor_PAUSED && complete {
		r.markSaved(actor, status.GetDataAttempt())
	}
	r.reportOrLog(ctx, actor, r.manager.snapshottedReport(name, content, err))
}

// saveCopy copies the program's state and uploads the copy. If a sandbox's memory cannot be saved, a snapshot
// that someone has requested fails, and an automatic one makes at least the data directory durable.
func (r *runner) saveCopy(ctx context.Context, actor *v1.Actor, requested bool) (*v1.SnapshotContent, error) {
	defer r.folder.removeStaging()
	dir, scope := r.folder.staging(), v1.SnapshotSpec_DATA
	if r.program.suspendsMemory {
		scope = v1.SnapshotSpec_FULL
	}
	err := r.copyFrozen(ctx, dir, scope)
	if err != nil && !requested && ctx.Err() == nil && r.program.hasMemory() {
		r.logger.Warn("the snapshot has only the data directory, since the memory could not be saved", zap.Error(err))
		scope = v1.SnapshotSpec_DATA
		err = r.copyFrozen(ctx, dir, scope)
	}
	if err != nil {
		return nil, err
	}
	// An upload may wait for minutes, and the runner reports no crash meanwhile. So the program's exit cancels it.
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	exited := r.program.run.Exited()
	go func() {
		select {
		case <-exited:
			cancel(errExited)
		case <-ctx.Done():
		}
	}()
	content, err := r.uploadCopy(ctx, actor, dir, scope)
	if err != nil && errors.Is(context.Cause(ctx), errExited) {
		return nil, errExited
	}
	return content, err
}

func (r *runner) uploadCopy(ctx context.Context, actor *v1.Actor, dir string, scope v1.SnapshotSpec_Scope) (*v1.SnapshotContent, error) {
	if scope == v1.SnapshotSpec_FULL {
		if err := snapshots.Checkpoint(dir).Seal(); err != nil {
			return nil, err
		}
	}
	stored, err := r.manager.upload(ctx, actor, scope, dir)
	r.cacheMemory(stored, snapshots.Checkpoint(dir))
	return stored.GetContent(), err
}

// copyFrozen fills dir with the state of one moment: the data directory or, with the scope FULL, a checkpoint that includes it.
func (r *runner) copyFrozen(ctx context.Context, dir string, scope v1.SnapshotSpec_Scope) error {
	if err := errors.Join(disk.RemoveAll(dir), os.Mkdir(dir, 0o700)); err != nil {
		return err
	}
	m, p := r.manager, r.program
	select {
	case m.copySlots <- struct{}{}:
		defer func() { <-m.copySlots }()
	case <-p.run.Exited():
		return errExited
	case <-ctx.Done():
		return ctx.Err()
	}
	p.snapshotLock.Lock()
	defer p.snapshotLock.Unlock()
	defer p.thawFor(reasonLiveSnapshot)
	if err := p.freezeFor(reasonLiveSnapshot); err != nil {
		return err
	}
	size := min(disk.Usage(r.folder.data()), quantity.Max)
	if scope == v1.SnapshotSpec_FULL {
		size += p.run.MemoryBytes()
	}
	if err := m.makeRoom(size); err != nil {
		return err
	}
	if scope == v1.SnapshotSpec_DATA {
		return copyTree(ctx, r.folder.data(), dir)
	}
	// A newer assignment must not interrupt the checkpoint, since that could leave gVisor halfway through it.
	checkpointCtx, cancel := context.WithTimeout(r.node.Graceful, m.config.Timeouts.Snapshot)
	defer cancel()
	return p.run.CheckpointAside(checkpointCtx, dir, func() error {
		return errors.Join(p.volumes.recordIn(ctx, dir, false), snapshots.Checkpoint(dir).AddData(ctx, r.folder.data()))
	})
}

// copyTree copies through the archive format, and so copies exactly what a snapshot keeps.
func copyTree(ctx context.Context, from, to string) error {
	reader, writer := io.Pipe()
	written := make(chan error, 1)
	go func() {
		err := archive.Write(ctx, writer, from)
		_ = writer.CloseWithError(err)
		written <- err
	}()
	err := archive.Extract(ctx, reader, to)
	_ = reader.Close()
	if writeErr := <-written; writeErr != nil && !errors.Is(writeErr, io.ErrClosedPipe) {
		return writeErr
	}
	return err
}

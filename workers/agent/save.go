package agent

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"

	"go.uber.org/zap"

	"github.com/roost/roost/proto/apierr"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/syntax/quantity"
	"github.com/roost/roost/proto/sys/disk"
	"github.com/roost/roost/workers/protocol/report"
	"github.com/roost/roost/workers/snapshots"
	"github.com/roost/roost/workers/snapshots/archive"
)

var errExited = errors.New("the program has exited")

// aside is where the state of a program that goes on is copied to, so that it is not frozen for the upload.
func (f folder) aside() string { return filepath.Join(string(f), "aside") }

// saveAside takes the snapshot that the log wants of a RUNNING or PAUSED actor, if it wants one. A failure leaves the actor as it is.
func (t *tender) saveAside(ctx context.Context, actor *v1.Actor) {
	t.agent.mu.RLock()
	status := t.standing
	t.agent.mu.RUnlock()
	if !status.IsSaving() || status.GetAttempt() != actor.GetStatus().GetAttempt() || status.GetPendingSnapshot() == t.savedAside {
		return
	}
	t.savedAside = status.GetPendingSnapshot()
	inTime, cancel := context.WithTimeout(ctx, t.agent.config.Timeouts.Snapshot)
	defer cancel()
	var (
		content *v1.SnapshotContent
		err     error
	)
	if t.program == nil {
		content, err = t.save(inTime, actor)
	} else {
		content, err = t.saveCopy(inTime, actor, status.GetSaving().GetRequestTime() != nil)
	}
	if ctx.Err() != nil || errors.Is(err, errExited) {
		return // the log drops it with the attempt, or with the crash
	}
	if err != nil {
		t.logger.Warn("a snapshot could not be taken", zap.Error(err))
	} else if status.GetState() == v1.Actor_PAUSED && (t.program == nil || content.GetScope() == v1.SnapshotSpec_FULL && len(status.GetVolumes()) == 0) {
		t.noteSaved(actor, status.GetDataAttempt(), true)
	}
	if err := t.agent.report(ctx, actor, t.agent.snapshotted(t.savedAside, content, err)); err != nil && ctx.Err() == nil {
		t.logger.Error("a report was refused", zap.Error(err))
	}
}

// snapshotted is the report on a snapshot that was taken without a suspend, or on why it was not.
func (a *Agent) snapshotted(name string, content *v1.SnapshotContent, err error) *v1.ReportActorRequest {
	result := &v1.ReportActorRequest_Snapshotted{Snapshot: name, Content: content}
	if err != nil {
		fault := apierr.From(a.snapshotFault("saving its state", err))
		result.Content, result.Failure = nil, &v1.Error{Code: fault.GetCode(), Message: report.Cause(fault.GetMessage())}
	}
	return &v1.ReportActorRequest{Outcome: &v1.ReportActorRequest_Snapshotted_{Snapshotted: result}}
}

// saveCopy takes a snapshot of a program that goes on. If a sandbox's memory cannot be saved, a snapshot
// that someone has asked for fails, and an automatic one makes at least the data directory durable.
func (t *tender) saveCopy(ctx context.Context, actor *v1.Actor, requested bool) (*v1.SnapshotContent, error) {
	dir, scope := t.folder.aside(), v1.SnapshotSpec_DATA
	defer func() { _ = disk.RemoveAll(dir) }() // or else it goes with the next one, or with the folder
	if t.program.suspendsMemory {
		scope = v1.SnapshotSpec_FULL
	}
	err := t.copyFrozen(ctx, dir, scope)
	if err != nil && !requested && ctx.Err() == nil && t.program.hasMemory() {
		t.logger.Warn("the snapshot has only the data directory, since the memory could not be saved", zap.Error(err))
		scope = v1.SnapshotSpec_DATA
		err = t.copyFrozen(ctx, dir, scope)
	}
	if err != nil {
		return nil, err
	}
	// An upload may wait for minutes, and until it ends nothing reports a crash.
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	exited := t.program.run.Exited()
	go func() {
		select {
		case <-exited:
			cancel(errExited)
		case <-ctx.Done():
		}
	}()
	content, err := t.uploadCopy(ctx, actor, dir, scope)
	if err != nil && errors.Is(context.Cause(ctx), errExited) {
		return nil, errExited
	}
	return content, err
}

func (t *tender) uploadCopy(ctx context.Context, actor *v1.Actor, dir string, scope v1.SnapshotSpec_Scope) (*v1.SnapshotContent, error) {
	if scope == v1.SnapshotSpec_FULL {
		if err := snapshots.Checkpoint(dir).Seal(); err != nil {
			return nil, err
		}
	}
	stored, err := t.agent.upload(ctx, actor, scope, dir)
	t.cache(stored, snapshots.Checkpoint(dir))
	return stored.GetContent(), err
}

// copyFrozen fills dir with the state of one moment: the data directory, or a checkpoint that has it.
func (t *tender) copyFrozen(ctx context.Context, dir string, scope v1.SnapshotSpec_Scope) error {
	if err := errors.Join(disk.RemoveAll(dir), os.Mkdir(dir, 0o700)); err != nil {
		return err
	}
	p := t.program
	select {
	case t.agent.copying <- struct{}{}:
		defer func() { <-t.agent.copying }()
	case <-p.run.Exited():
		return errExited
	case <-ctx.Done():
		return ctx.Err()
	}
	p.still.Lock()
	defer p.still.Unlock()
	defer p.freezeFor(copying, false) //nolint:errcheck // only freezing can fail
	if err := p.freezeFor(copying, true); err != nil {
		return err
	}
	bytes := min(disk.Usage(t.folder.data()), quantity.Max)
	if scope == v1.SnapshotSpec_FULL {
		bytes += p.run.MemoryBytes()
	}
	if err := t.agent.roomToSave(bytes); err != nil {
		return err
	}
	if scope == v1.SnapshotSpec_DATA {
		return copyTree(ctx, t.folder.data(), dir)
	}
	// Not hurried by a newer order: gVisor could be left halfway.
	patient, cancel := context.WithTimeout(t.agent.patient, t.agent.config.Timeouts.Snapshot)
	defer cancel()
	return p.run.CheckpointAside(patient, dir, func() error {
		return errors.Join(p.volumes.recordIn(ctx, dir, false), snapshots.Checkpoint(dir).AddData(ctx, t.folder.data()))
	})
}

// copyTree copies just what a snapshot keeps.
func copyTree(ctx context.Context, from, to string) error {
	out, in := io.Pipe()
	written := make(chan error, 1)
	go func() {
		err := archive.Write(ctx, in, from)
		_ = in.CloseWithError(err)
		written <- err
	}()
	err := archive.Extract(ctx, out, to)
	_ = out.Close()
	if unwritten := <-written; unwritten != nil && !errors.Is(unwritten, io.ErrClosedPipe) {
		return unwritten
	}
	return err
}

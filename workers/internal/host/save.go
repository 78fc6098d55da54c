package host

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"time"

	"go.uber.org/zap"

	"github.com/roost/roost/proto/apierr"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/workers/internal/archive"
	"github.com/roost/roost/workers/internal/disk"
	"github.com/roost/roost/workers/internal/report"
	"github.com/roost/roost/workers/internal/sandbox"
	"github.com/roost/roost/workers/internal/snapshots"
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
	began, save := time.Now(), t.saveCopy
	if t.program == nil {
		save = t.save
	}
	content, err := save(inTime, actor)
	if ctx.Err() != nil || errors.Is(err, errExited) {
		return // the log drops it with the attempt, or with the crash
	}
	result := &v1.ReportActorRequest_Snapshotted{Snapshot: t.savedAside, Content: content}
	if err != nil {
		fault := apierr.From(t.snapshotFault("saving its state", err))
		result.Content, result.Failure = nil, &v1.Error{Code: fault.GetCode(), Message: report.Cause(fault.GetMessage())}
		t.logger.Warn("a snapshot could not be taken", zap.Error(err))
	} else {
		t.agent.metrics.saves.Observe(time.Since(began).Seconds())
		t.agent.metrics.sizes.Observe(float64(content.GetSizeBytes()))
	}
	if err := t.agent.report(ctx, actor, &v1.ReportActorRequest{Outcome: &v1.ReportActorRequest_Snapshotted_{Snapshotted: result}}); err != nil && ctx.Err() == nil {
		t.logger.Error("a report was refused", zap.Error(err))
	}
}

func (t *tender) saveCopy(ctx context.Context, actor *v1.Actor) (*v1.SnapshotContent, error) {
	dir := t.folder.aside()
	if err := errors.Join(disk.RemoveAll(dir), os.Mkdir(dir, 0o700)); err != nil {
		return nil, err
	}
	defer func() { _ = disk.RemoveAll(dir) }() // or else it goes with the next one, or with the folder
	if err := t.copyFrozen(ctx, dir); err != nil {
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
	content, err := t.uploadCopy(ctx, actor, dir)
	if err != nil && errors.Is(context.Cause(ctx), errExited) {
		return nil, errExited
	}
	return content, err
}

func (t *tender) uploadCopy(ctx context.Context, actor *v1.Actor, dir string) (*v1.SnapshotContent, error) {
	if !t.program.suspendsMemory {
		stored, err := t.agent.config.Server.Save(ctx, actor, v1.SnapshotSpec_DATA, dir)
		return stored.GetContent(), err
	}
	needs, err := sandbox.Needs(dir)
	if err = errors.Join(err, snapshots.Checkpoint(dir).Seal()); err != nil {
		return nil, err
	}
	stored, err := t.agent.config.Server.Save(ctx, actor, v1.SnapshotSpec_FULL, dir)
	if err != nil {
		return nil, err
	}
	stored.Content.Needs = needs
	return stored.GetContent(), nil
}

// copyFrozen fills dir with the state of one moment: the data directory, or a checkpoint that has it.
func (t *tender) copyFrozen(ctx context.Context, dir string) error {
	p := t.program
	p.still.Lock()
	defer p.still.Unlock()
	defer p.freezeFor(copying, false) //nolint:errcheck // only freezing can fail
	if err := p.freezeFor(copying, true); err != nil {
		return err
	}
	if !p.suspendsMemory {
		return copyTree(ctx, t.folder.data(), dir)
	}
	// Not hurried by a newer order: gVisor could be left halfway.
	patient, cancel := context.WithTimeout(t.agent.patient, t.agent.config.Timeouts.Snapshot)
	defer cancel()
	return p.run.CheckpointAside(patient, dir, func() error { return snapshots.Checkpoint(dir).AddData(ctx, t.folder.data()) })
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

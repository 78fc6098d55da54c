package agent

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"go.uber.org/zap"

	"github.com/roost/roost/proto/apierr"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/workers/snapshots"
)

// salvagedMemory is the checkpoint that goes with a salvaged data directory, if it exists.
func salvagedMemory(data string) snapshots.Checkpoint { return snapshots.Checkpoint(data + ".memory") }

// salvage sets aside the data and memory of an actor that has gone on from an older snapshot. If
// it cannot, it returns false, and the folder must not be touched.
func (t *tender) salvage(actor *v1.Actor) bool {
	a := t.agent
	if len(actor.GetStatus().GetVolumes()) > 0 {
		t.kill() // another worker may be using them by now, so it must not run again at all
	} else if t.program.hasMemory() {
		if err := t.checkpoint(hurried()); err != nil {
			t.logger.Warn("the actor's memory cannot be set aside, so its program is asked to save and stop", zap.Error(err))
		}
	}
	t.end(a.patient)
	kept := &v1.Salvage{Worker: a.config.Name}
	if _, err := os.Stat(t.folder.data()); !errors.Is(err, fs.ErrNotExist) {
		noted := t.folder.lineage()
		kept.Path = filepath.Join(a.salvageDir(t.uid), time.Now().UTC().Format("20060102T150405.000Z"))
		kept.Template, kept.TemplateUid = noted.Template, noted.TemplateUID
		if err := t.setAside(actor, kept.GetPath()); err != nil {
			t.logger.Error("newer data of the actor could not be set aside", zap.Error(err))
			_ = a.report(a.reporting, actor, crashed(v1.Error_INTERNAL, v1.ActorCrashed_START_FAILED, "the worker cannot set older data of the actor aside: "+err.Error()))
			return false
		}
		t.logger.Warn("newer data of the actor is kept for salvage", zap.String("path", kept.GetPath()))
		t.removeFolder()
	}
	return a.report(a.reporting, actor, &v1.ReportActorRequest{Outcome: &v1.ReportActorRequest_Salvaged{Salvaged: kept}}) == nil
}

func (t *tender) setAside(actor *v1.Actor, path string) error {
	if err := errors.Join(t.agent.noteHolder(actor), os.MkdirAll(filepath.Dir(path), 0o700)); err != nil {
		return err
	}
	if checkpoint := t.folder.checkpoint(); checkpoint.Exists() {
		if err := os.Rename(string(checkpoint), string(salvagedMemory(path))); err != nil {
			return err
		}
	}
	return os.Rename(t.folder.data(), path)
}

// beginSalvageUpload starts the upload that the log wants of this worker, unless that is under way. It needs a.mu.
// The upload runs beside the actor's tender, since the actor may be awake here too.
func (a *Agent) beginSalvageUpload(actor *v1.Actor) {
	upload := actor.GetStatus().GetSalvageUpload()
	if actor.GetStatus().SalvageWorker() != a.config.Name || a.salvageUploads[upload.GetSnapshot()] {
		return
	}
	a.salvageUploads[upload.GetSnapshot()] = true
	owner := &v1.Actor{Metadata: actor.GetMetadata(), Status: &v1.ActorStatus{Attempt: v1.SalvageAttempt}}
	a.active.Go(func() {
		content, err := a.uploadSalvage(owner, upload.GetPath())
		if a.reporting.Err() == nil {
			_ = a.report(a.reporting, owner, a.snapshotted(upload.GetSnapshot(), content, err)) // the next agent uploads it again
		}
		a.mu.Lock()
		defer a.mu.Unlock()
		delete(a.salvageUploads, upload.GetSnapshot())
	})
}

func (a *Agent) uploadSalvage(actor *v1.Actor, path string) (*v1.SnapshotContent, error) {
	if _, err := os.Stat(path); err != nil || filepath.Dir(path) != a.salvageDir(actor.GetMetadata().GetUid()) {
		return nil, apierr.New(v1.Error_NOT_FOUND, "%s is no longer on the worker", path)
	}
	ctx, cancel := context.WithTimeout(a.reporting, a.config.Timeouts.Snapshot)
	defer cancel()
	stored, err := a.saveState(ctx, actor, path, salvagedMemory(path))
	return stored.GetContent(), err
}

package actor

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"time"

	"go.uber.org/zap"

	"github.com/roost/roost/proto/apierr"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/workers/snapshots"
)

// When a worker is lost, an actor may go on elsewhere from an older snapshot. If the worker returns, the newer work that it has
// no longer belongs to the actor. Salvage moves that work out of the actor's folder, and the user can have it made into a snapshot.

func (m *Manager) salvageDir(uid string) string { return filepath.Join(m.node.Dir, "salvage", uid) }

// salvagedMemory is where the checkpoint of a salvaged data directory is, if it has one.
func salvagedMemory(data string) snapshots.Checkpoint { return snapshots.Checkpoint(data + ".memory") }

// salvage ends the program, sets its data and memory aside, and reports where they are.
// If it cannot, it returns false, and the folder must not be touched.
func (r *runner) salvage(actor *v1.Actor) bool {
	m := r.manager
	if len(actor.GetStatus().GetVolumes()) > 0 {
		r.kill() // another worker may be using the volumes by now, so the program must not run again at all
	} else if r.program.hasMemory() {
		if err := r.checkpoint(noWait()); err != nil {
			r.logger.Warn("the actor's memory cannot be set aside, so its program is asked to save and stop", zap.Error(err))
		}
	}
	r.stopOrLog(r.node.Graceful)
	kept := &v1.Salvage{Worker: r.node.Name}
	if r.folder.hasData() {
		info := r.folder.dataInfo()
		kept.Path = filepath.Join(m.salvageDir(r.uid), time.Now().UTC().Format("20060102T150405.000Z"))
		kept.Template, kept.TemplateUid = info.Template, info.TemplateUID
		if err := r.moveToSalvage(actor, kept.GetPath()); err != nil {
			r.logger.Error("newer data of the actor could not be set aside", zap.Error(err))
			message := "the worker cannot set older data of the actor aside: " + err.Error()
			_ = m.report(r.node.Reporting, actor, crashedReport(v1.Error_INTERNAL, v1.ActorCrashed_START_FAILED, message))
			return false
		}
		r.logger.Warn("newer data of the actor is kept for salvage", zap.String("path", kept.GetPath()))
		r.removeFolder()
	}
	return m.report(r.node.Reporting, actor, &v1.ReportActorRequest{Outcome: &v1.ReportActorRequest_Salvaged{Salvaged: kept}}) == nil
}

// salvageIfUnsaved comes before the removal of a folder in which the server knows of no work. If the folder does
// hold unsaved work of an actor that still exists, that is salvaged. It reports whether the folder may be removed.
func (r *runner) salvageIfUnsaved() bool {
	info := r.folder.dataInfo()
	if !info.Unsaved {
		return true
	}
	actor := &v1.Actor{Metadata: &v1.Metadata{Tenant: info.Tenant, Name: info.Name, Uid: r.uid}}
	launchSpec, err := r.fetchLaunchSpec(r.node.Reporting, actor)
	if err != nil {
		return false
	}
	deleted := launchSpec.GetTemplate() == nil
	return deleted || r.salvage(actor)
}

func (r *runner) moveToSalvage(actor *v1.Actor, path string) error {
	if err := errors.Join(r.manager.recordRetained(actor), os.MkdirAll(filepath.Dir(path), 0o700)); err != nil {
		return err
	}
	if checkpoint := r.folder.checkpoint(); checkpoint.Exists() {
		if err := os.Rename(string(checkpoint), string(salvagedMemory(path))); err != nil {
			return err
		}
	}
	return os.Rename(r.folder.data(), path)
}

// startSalvageUploadLocked starts the upload that the server wants of this worker, unless that is under way. It needs m.mu.
// The upload has a goroutine of its own, since the actor may be awake here too.
func (m *Manager) startSalvageUploadLocked(actor *v1.Actor) {
	upload := actor.GetStatus().GetSalvageUpload()
	name := upload.GetSnapshot()
	if actor.GetStatus().SalvageWorker() != m.node.Name || m.salvageUploads[name] {
		return
	}
	m.salvageUploads[name] = true
	owner := &v1.Actor{Metadata: actor.GetMetadata(), Status: &v1.ActorStatus{Attempt: v1.SalvageAttempt}}
	m.running.Go(func() {
		content, err := m.uploadSalvage(owner, upload.GetPath())
		if m.node.Reporting.Err() == nil {
			_ = m.report(m.node.Reporting, owner, m.snapshottedReport(name, content, err)) // after a failure the next agent uploads it again
		}
		m.mu.Lock()
		defer m.mu.Unlock()
		delete(m.salvageUploads, name)
	})
}

func (m *Manager) uploadSalvage(actor *v1.Actor, path string) (*v1.SnapshotContent, error) {
	if _, err := os.Stat(path); err != nil || filepath.Dir(path) != m.salvageDir(actor.GetMetadata().GetUid()) {
		return nil, apierr.New(v1.Error_NOT_FOUND, "%s is no longer on the worker", path)
	}
	ctx, cancel := context.WithTimeout(m.node.Reporting, m.config.Timeouts.Snapshot)
	defer cancel()
	stored, err := m.saveState(ctx, actor, path, salvagedMemory(path))
	return stored.GetContent(), err
}

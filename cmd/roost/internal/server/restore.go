package server

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"strings"
	"time"

	"github.com/google/uuid"
	"go.uber.org/zap"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/roost/roost/cmd/roost/internal/backup"
	"github.com/roost/roost/cmd/roost/internal/datadir"
	"github.com/roost/roost/commands/registry"
	"github.com/roost/roost/events"
	"github.com/roost/roost/events/blob"
	"github.com/roost/roost/projections"
	"github.com/roost/roost/projections/views"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/workers"
)

// Cut says how much of a backup's log is restored. The zero value is all of it. A commit is taken whole or not at all.
type Cut struct {
	Position uint64
	Time     time.Time
}

func (c Cut) takes(commit events.Sealed) bool {
	head := commit.Head()
	return (c.Position == 0 || head.Position <= c.Position) && (c.Time.IsZero() || !head.Time.After(c.Time))
}

// CheckBackup reads all of a backup, and sees that the cut is within it.
func CheckBackup(ctx context.Context, file io.Reader, cut Cut) (*v1.BackupReport, error) {
	var began time.Time
	contents, err := backup.Read(ctx, file, backup.Visitor{Commit: func(commit events.Sealed) error {
		if commit.GetSequence() == 1 {
			began = commit.GetTime().AsTime()
		}
		return nil
	}})
	switch {
	case err != nil:
	case cut.Position > contents.GetPosition():
		err = fmt.Errorf("the backup ends at position %d, before %d", contents.GetPosition(), cut.Position)
	case cut.Time.After(contents.GetTime().AsTime()):
		err = fmt.Errorf("the backup was taken at %s, before that time", contents.GetTime().AsTime().Format(time.RFC3339Nano))
	case !cut.Time.IsZero() && cut.Time.Before(began):
		err = fmt.Errorf("the backup's log begins at %s, after that time", began.Format(time.RFC3339Nano))
	}
	return contents, err
}

// Restore makes a new log of a backup: all of it goes into the snapshot store as archive, and the first
// server on that store begins its stream after it. It replaces nothing, and writes nothing until all is checked.
func Restore(ctx context.Context, settings Settings, file io.ReadSeeker, cut Cut, logger *zap.Logger) (_ *v1.RestoreReport, err error) {
	dir := settings.DataDir
	checkNoLog := func() error {
		if _, unmarked := os.Stat(dir.LogMark()); dir.IsServers() || unmarked == nil {
			return fmt.Errorf("the data directory %s has a log or what is left of one, and a restore replaces nothing; move it away, or name another with --data-dir", dir)
		}
		return nil
	}
	if err := checkNoLog(); err != nil {
		return nil, err
	}
	contents, err := CheckBackup(ctx, file, cut)
	if err == nil {
		_, err = file.Seek(0, io.SeekStart)
	}
	if err != nil {
		return nil, err
	}
	var undo teardown
	defer undo.run(&err)
	unlock, err := dir.Lock()
	if err != nil {
		return nil, err
	}
	undo.add(unlock)
	r := &restore{settings: settings, cut: cut, logID: uuid.NewString(), present: map[string]bool{}}
	if r.blobs, err = settings.Store.open(ctx, dir, logger); err != nil {
		return nil, err
	}
	if err := checkNoLog(); err != nil {
		return nil, err
	}
	if err := r.claimStore(ctx); err != nil {
		return nil, err
	}
	scratch := dir.Views() + ".scratch"
	undo.add(func() error { return os.RemoveAll(scratch) })
	if err := errors.Join(os.RemoveAll(scratch), os.RemoveAll(dir.Views())); err != nil {
		return nil, err
	}
	r.views, err = projections.Open(ctx, projections.Config{Dir: scratch, Folds: registry.Folds(), Window: uint64(settings.ChangeWindow), Logger: logger})
	if err != nil {
		return nil, err
	}
	restored, err := r.run(ctx, file, contents.GetTime().AsTime())
	if err := errors.Join(err, r.views.Close()); err != nil {
		return nil, err
	}
	// The log's id keeps these views out of a cluster that has another log, such as the one that was backed up.
	if err := errors.Join(dir.SetMembership(datadir.Membership{LogID: r.logID}), os.Rename(scratch, dir.Views()), dir.RememberStore(settings.Store.place)); err != nil {
		return nil, err
	}
	return restored, events.Owner{LogID: r.logID, Begins: r.views.Head().Sequence + 1}.Write(ctx, r.blobs)
}

type restore struct {
	settings Settings
	cut      Cut
	logID    string
	blobs    blob.Store
	views    *projections.Store
	// present has the areas that are made, and the folders that have a snapshot's manifest.
	present map[string]bool
}

// claimStore takes an empty store, or clears what an unfinished restore has left in one.
func (r *restore) claimStore(ctx context.Context) error {
	owner, err := events.ReadOwner(ctx, r.blobs)
	if err != nil {
		return err
	}
	err = r.blobs.Walk(ctx, "", func(info blob.Info) error {
		switch {
		case info.Key == events.OwnerKey && owner.Restoring, strings.HasPrefix(info.Key, blob.ProbeFolder+"/"):
			return nil
		case owner.Restoring:
			return r.blobs.Remove(ctx, info.Key)
		}
		return fmt.Errorf("the snapshot store %s is not empty, and a restore replaces nothing; name a new directory or prefix with --snapshot-store", r.blobs)
	})
	if err != nil {
		return err
	}
	return events.Owner{LogID: r.logID, Restoring: true}.Write(ctx, r.blobs)
}

func (r *restore) run(ctx context.Context, file io.Reader, taken time.Time) (*v1.RestoreReport, error) {
	archive := events.Segmenter{Emit: func(key string, content []byte) error { return blob.Write(ctx, r.blobs, key, content) }}
	add := func(commit events.Sealed) error {
		if err := r.views.Apply(commit); err != nil {
			return err
		}
		return archive.Add(commit)
	}
	var saves *backup.Saves
	_, err := backup.Read(ctx, file, backup.Visitor{
		Saves: func(read *backup.Saves) { saves = read },
		Commit: func(commit events.Sealed) error {
			if !r.cut.takes(commit) {
				saves = nil // they hold for the backup's end only
				return nil
			}
			return add(commit)
		},
		Object: func(key string, content io.Reader) error { return r.put(ctx, key, content) },
		Key:    workers.NewKeys(r.views, r.settings.DataDir.Keys()).Import,
	})
	if err != nil {
		return nil, err
	}
	last, now := r.views.Head(), time.Now()
	if now.Before(taken) {
		now = taken
	}
	first, err := last.Restored(r.logID, now)
	if err == nil {
		err = add(first)
	}
	var lost backup.Unsaved
	if err == nil {
		lost, err = r.detachWorkers(saves, last.Time, add)
	}
	if err == nil {
		err = archive.Flush()
	}
	if err != nil {
		return nil, err
	}
	restored := &v1.RestoreReport{LogId: r.logID, Position: last.Position, Time: timestamppb.New(last.Time), Floor: first.GetFloor()}
	restored.UnsavedActors, restored.UnsavedActorCount = lost.Report()
	var areas []string
	err = r.views.Read(func(s views.State) { restored.MissingSnapshots, areas = r.missing(s), areasOf(s) })
	for i := 0; i < len(areas) && err == nil; i++ {
		err = r.blobs.MakeFolder(ctx, areas[i])
	}
	return restored, err
}

func (r *restore) put(ctx context.Context, key string, content io.Reader) error {
	if area, _, nested := strings.Cut(key, "/"); nested && !r.present[area] {
		if err := r.blobs.MakeFolder(ctx, area); err != nil {
			return err
		}
		r.present[area] = true
	}
	if path.Ext(key) == ".json" {
		r.present[path.Dir(key)] = true
	}
	return r.blobs.Put(ctx, key, func(to io.Writer) error {
		_, err := io.Copy(to, content)
		return err
	})
}

func (r *restore) missing(s views.State) (missing []*v1.RestoreReport_MissingSnapshot) {
	for _, ref := range s.Listed(kinds.Snapshot, views.InState(v1.Snapshot_READY.String())) {
		spec := s.Snapshot(ref.Tenant, ref.Name).GetSpec()
		if r.present[spec.GetArea()+"/"+ref.Name] {
			continue
		}
		gone := &v1.RestoreReport_MissingSnapshot{Tenant: ref.Tenant, Name: ref.Name}
		if s.Actor(ref.Tenant, spec.GetActor()).GetStatus().GetLatestSnapshot() == ref.Name {
			gone.Actor = spec.GetActor()
		}
		missing = append(missing, gone)
	}
	return missing
}

func areasOf(s views.State) (areas []string) {
	for _, ref := range s.Tenants() {
		areas = append(areas, s.Tenant(ref.Name).GetMetadata().GetUid())
	}
	return areas
}

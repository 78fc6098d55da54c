package server

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/google/uuid"
	"go.uber.org/zap"

	"github.com/roost/roost/cmd/roost/internal/backup"
	"github.com/roost/roost/cmd/roost/internal/datadir"
	"github.com/roost/roost/commands/registry"
	"github.com/roost/roost/events"
	"github.com/roost/roost/projections"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/workers/keys"
)

// Cut says how much of a backup's log is restored. The zero value is all of it. A commit is taken whole or not at all.
type Cut struct {
	Position uint64
	Time     time.Time
}

func (c Cut) includes(commit events.Sealed) bool {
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
func Restore(
	ctx context.Context, settings Settings, file io.ReadSeeker, cut Cut, logger *zap.Logger,
) (_ *v1.RestoreReport, err error) {
	dir := settings.DataDir
	checkNoLog := func() error {
		if _, statErr := os.Stat(dir.LogHighWater()); dir.HasLog() || statErr == nil {
			return fmt.Errorf("the data directory %s has a log or what is left of one, and a restore replaces nothing; "+
				"move it away, or name another with --data-dir", dir)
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
	r := &backup.Restorer{LogID: uuid.NewString(), Includes: cut.includes}
	if r.Store, err = settings.Store.open(ctx, dir, logger); err != nil {
		return nil, err
	}
	if err := checkNoLog(); err != nil {
		return nil, err
	}
	if err := r.PrepareStore(ctx); err != nil {
		return nil, err
	}
	scratch := dir.Views() + ".scratch"
	undo.add(func() error { return os.RemoveAll(scratch) })
	if err := errors.Join(os.RemoveAll(scratch), os.RemoveAll(dir.Views())); err != nil {
		return nil, err
	}
	r.Views, err = projections.Open(ctx, projections.Config{
		Dir: scratch, Folds: registry.Folds(), Window: uint64(settings.ChangeWindow), Logger: logger,
	})
	if err != nil {
		return nil, err
	}
	r.ImportKey = keys.NewRing(keys.Folder(dir.Keys())).Import
	restored, err := r.Run(ctx, file, contents.GetTime().AsTime())
	if err := errors.Join(err, r.Views.Close()); err != nil {
		return nil, err
	}
	// The log's id keeps these views out of a cluster that has another log, such as the one that was backed up.
	err = errors.Join(
		dir.SetMembership(datadir.Membership{LogID: r.LogID}),
		os.Rename(scratch, dir.Views()),
		dir.RememberStore(settings.Store.address),
	)
	if err != nil {
		return nil, err
	}
	return restored, events.Owner{LogID: r.LogID, Begins: r.Views.Head().Sequence + 1}.Write(ctx, r.Store)
}

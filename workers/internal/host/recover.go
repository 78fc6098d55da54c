package host

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"

	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/workers/internal/disk"
	"github.com/roost/roost/workers/internal/process"
)

// Recover takes over from the agent that last used the directory, given the actors
// and executables that the log places here.
func (a *Agent) Recover(ctx context.Context, actors []*v1.Actor, runs []*v1.Executable) error {
	if err := a.recoverRuns(runs); err != nil {
		return err
	}
	return a.recoverActors(ctx, actors)
}

// recoverRuns has each run adopted or ended.
func (a *Agent) recoverRuns(runs []*v1.Executable) error {
	bootFile, origin := filepath.Join(a.config.Dir, "boot"), afterReboot
	if last, err := os.ReadFile(bootFile); err == nil && len(last) > 0 && string(last) == process.BootID() {
		origin = afterRestart
	}
	if err := errors.Join(os.MkdirAll(a.runsDir(), 0o700), os.WriteFile(bootFile, []byte(process.BootID()), 0o600)); err != nil {
		return err
	}
	for _, run := range runs {
		if run.GetStatus().GetState() == v1.Executable_PENDING {
			a.keep(run, fresh)
		} else {
			a.keep(run, origin)
		}
	}
	return nil
}

// recoverActors lets no program of the earlier agent survive, and no data that the log does not want.
func (a *Agent) recoverActors(ctx context.Context, actors []*v1.Actor) error {
	entries, err := os.ReadDir(a.actorsDir())
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	var group errgroup.Group
	for _, entry := range entries {
		var actor *v1.Actor
		if i := slices.IndexFunc(actors, func(actor *v1.Actor) bool { return actor.GetMetadata().GetUid() == entry.Name() }); i >= 0 {
			actor = actors[i]
		}
		group.Go(func() error { return a.clearFolder(ctx, a.folderOf(entry.Name()), actor) })
	}
	if err := group.Wait(); err != nil {
		return err
	}
	for _, actor := range actors {
		if actor.GetStatus().GetState() != v1.Actor_RUNNING {
			a.Assign(actor)
			continue
		}
		group.Go(func() error {
			return a.report(ctx, actor, crashed(v1.Error_ABORTED, "the worker stopped abruptly; the data directory is kept for the next start"))
		})
	}
	return group.Wait()
}

// clearFolder takes nil for an actor that the log does not place here.
func (a *Agent) clearFolder(ctx context.Context, f folder, actor *v1.Actor) (err error) {
	var brief Brief
	if actor != nil {
		if brief, err = a.config.Brief(actor); err != nil {
			return err
		}
	}
	// An IDE that has gone must not keep the worker from starting.
	if err := a.launcher.EndLeftovers(ctx, a.orderFor(f, actor, brief), actor != nil); err != nil {
		a.config.Logger.Error("a program of the last start may still run", zap.String("folder", string(f)), zap.Error(err))
	}
	if actor == nil {
		return disk.RemoveAll(string(f))
	}
	return nil
}

package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/spf13/cobra"
	"go.uber.org/zap"

	"github.com/roost/roost/cmd/roost/internal/server"
	v1 "github.com/roost/roost/proto/roost/v1"
)

func (a *app) restoreCommand() *cobra.Command {
	var (
		cut    server.Cut
		dryRun bool
	)
	cmd := &cobra.Command{
		Use:   "restore FILE",
		Short: "Make a new data directory and snapshot store from a backup",
		Long: `Make a new data directory and snapshot store from a backup.

It checks the whole file first, and replaces nothing. The log gets a new id, so the old
workers, watches and page tokens are refused, and positions and fences jump ahead.
Each actor that was on a worker is SUSPENDED at its latest snapshot.
An actor whose snapshot of the chosen moment is not in the backup cannot wake; they are listed.`,
		Args: cobra.ExactArgs(1),
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if cmd.Flags().Changed("to-position") && cut.Position == 0 {
			return errors.New("--to-position: must be more than 0")
		}
		return a.offline(func(ctx context.Context, settings server.Settings, logger *zap.Logger) error {
			file, err := openBackup(args[0])
			if err != nil {
				return err
			}
			defer func() { _ = file.Close() }() // it was only read
			if dryRun {
				return a.checkBackup(ctx, file, cut)
			}
			restored, err := server.Restore(ctx, settings, file, cut, logger)
			if err != nil {
				return err
			}
			return a.printRestored(restored)
		})(cmd, args)
	}
	cmd.Flags().Uint64Var(&cut.Position, "to-position", 0, "leave out the commits that reach beyond this position")
	cmd.Flags().TimeVar(&cut.Time, "to-time", time.Time{}, []string{time.RFC3339Nano}, "leave out the commits after this time, such as 2026-01-31T09:00:00Z")
	cmd.Flags().BoolVar(&dryRun, "dry-run", false, "only check the backup")
	cmd.MarkFlagsMutuallyExclusive("to-position", "to-time")
	a.bindStore(cmd)
	return cmd
}

func openBackup(path string) (*os.File, error) {
	if info, err := os.Stat(path); path == "-" || err == nil && !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s is not a regular file, and a backup is read twice: to check it, and to restore it", path)
	}
	return os.Open(path)
}

func (a *app) checkBackup(ctx context.Context, file io.Reader, cut server.Cut) error {
	contents, err := server.CheckBackup(ctx, file, cut)
	if err != nil {
		return err
	}
	a.noticeUnsaved(contents)
	return a.printSummary(contents, "ok: the backup holds "+describeBackup(contents))
}

func (a *app) printRestored(restored *v1.RestoreReport) error {
	for _, gone := range restored.GetMissingSnapshots() {
		if gone.GetActor() != "" {
			a.notice("actor %q cannot wake: the backup lacks its latest snapshot, %q", gone.GetTenant()+"/"+gone.GetActor(), gone.GetName())
		} else {
			a.notice("the backup lacks snapshot %q", gone.GetTenant()+"/"+gone.GetName())
		}
	}
	a.noticeUnsaved(restored)
	return a.printSummary(restored, fmt.Sprintf("restored the log to position %d of %s; it goes on as log %s, after position %d",
		restored.GetPosition(), restored.GetTime().AsTime().Format(time.RFC3339), restored.GetLogId(), restored.GetFloor()))
}

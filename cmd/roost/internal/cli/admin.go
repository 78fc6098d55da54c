package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"
	"go.uber.org/zap"

	"github.com/roost/roost/cmd/roost/internal/datadir"
	"github.com/roost/roost/cmd/roost/internal/server"
	v1 "github.com/roost/roost/proto/roost/v1"
)

func (a *app) adminCommand() *cobra.Command {
	cmd := group("admin", "Back up, restore, check and repair a server's data")
	cmd.AddCommand(&cobra.Command{
		Use:   "rebuild",
		Short: "Make the views anew from the log; the server must be stopped",
		Args:  cobra.NoArgs,
		RunE:  a.offline(a.rebuild),
	}, &cobra.Command{
		Use:   "verify",
		Short: "Check the log's hash chain, and the views against a replay",
		Long: `Check the log's hash chain, and the views against a replay.

If a server is running on the data directory, it does the check and goes on serving.`,
		Args: cobra.NoArgs,
		RunE: a.offline(a.verify),
	})
	for _, offline := range cmd.Commands() {
		a.bindStore(offline)
	}
	cmd.AddCommand(a.backupCommand(), a.restoreCommand())
	return cmd
}

// offline is an action on the data directory itself.
func (a *app) offline(run func(context.Context, server.Settings, *zap.Logger) error) func(*cobra.Command, []string) error {
	return a.action(func(ctx context.Context, _ []string) error {
		logger, err := a.newLogger("info", "console")
		if err != nil {
			return err
		}
		settings := server.Defaults()
		settings.Store = a.store
		if settings.DataDir, err = a.absoluteDataDir(); err != nil {
			return err
		}
		return run(ctx, settings, logger)
	})
}

func (a *app) rebuild(ctx context.Context, settings server.Settings, logger *zap.Logger) error {
	head, err := server.Rebuild(ctx, settings, logger)
	if err == nil {
		_, err = fmt.Fprintf(a.out, "rebuilt the views from %d commits, up to position %d\n", head.Sequence, head.Position)
	}
	return err
}

func (a *app) verify(ctx context.Context, settings server.Settings, logger *zap.Logger) error {
	report, err := server.Verify(ctx, settings, logger)
	if running, announced := settings.DataDir.Endpoints(); errors.Is(err, datadir.ErrInUse) && announced {
		report, err = a.verifyOnline(ctx, datadir.Endpoints{HTTPURL: running.HTTPURL})
	}
	if err != nil {
		return err
	}
	if a.format != formatTable {
		return a.printMessage(report)
	}
	_, err = fmt.Fprintf(a.out, "ok: the chain of %d commits with %d events is whole, and %d rows of the views at position %d match a replay\n",
		report.GetCommits(), report.GetEvents(), report.GetRowsCompared(), report.GetViewsPosition())
	return err
}

func (a *app) verifyOnline(ctx context.Context, endpoints datadir.Endpoints) (*v1.VerifyReport, error) {
	c, err := a.connect(ctx, endpoints)
	if err != nil {
		return nil, err
	}
	defer c.Close()
	return c.Verify(ctx)
}

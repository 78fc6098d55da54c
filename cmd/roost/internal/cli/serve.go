package cli

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/roost/roost/cmd/roost/internal/datadir"
	"github.com/roost/roost/cmd/roost/internal/server"
	"github.com/roost/roost/workers"
)

func (a *app) serveCommand() *cobra.Command {
	var (
		settings server.Settings
		daemon   daemon
	)
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Run the server",
		Long: `Run the server, with a worker inside it.

Each flag is also a variable: --data-dir is ROOST_DATA_DIR. The admin's token is
ROOST_TOKEN or, without that, is generated into <data-dir>/admin.token.
SIGTERM or Ctrl-C suspends the awake actors, stops the executables and exits.
DEBUG_SESSION_PORT, DEBUG_SESSION_TOKEN and DEBUG_SESSION_SERVER_CERTIFICATE name an IDE.`,
		Args: cobra.NoArgs,
		PreRunE: func(cmd *cobra.Command, _ []string) error {
			return daemon.prepare(a, cmd, &settings.Workers.Host, settings.Check)
		},
		RunE: a.action(func(ctx context.Context, _ []string) (err error) {
			settings.Token = variable("ROOST_TOKEN")
			if settings.DataDir, err = a.absoluteDataDir(); err != nil {
				return err
			}
			return server.Run(ctx, settings, daemon.logger)
		}),
	}
	settings.Bind(cmd.Flags())
	daemon.bind(cmd)
	return cmd
}

// daemon is what a server and a worker share as commands.
type daemon struct {
	level, format string
	logger        *zap.Logger
}

func (d *daemon) bind(cmd *cobra.Command) {
	cmd.Flags().StringVar(&d.level, "log-level", "info", "debug, info, warn or error")
	cmd.Flags().StringVar(&d.format, "log-format", "auto", "json or console; auto is console on a terminal")
}

func (d *daemon) prepare(a *app, cmd *cobra.Command, host *workers.HostSettings, check func(*pflag.FlagSet) error) (err error) {
	if err := readEnvironment(cmd.Flags()); err != nil {
		return err
	}
	if d.logger, err = a.newLogger(d.level, d.format); err != nil {
		return err
	}
	ide := &host.Launch.IDE
	ide.Port, ide.Token, ide.Certificate = variable("DEBUG_SESSION_PORT"), variable("DEBUG_SESSION_TOKEN"), variable("DEBUG_SESSION_SERVER_CERTIFICATE")
	// Ctrl-C on `roost serve 2>&1 | tee` ends the log's reader first, which must not cut
	// the shutdown short. Programs would inherit an ignored signal, but not a caught one.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	return check(cmd.Flags())
}

// absoluteDataDir is needed because programs are given paths inside it.
func (a *app) absoluteDataDir() (datadir.Dir, error) {
	path, err := filepath.Abs(a.dataDir)
	return datadir.Dir(path), err
}

func (a *app) newLogger(levelName, format string) (*zap.Logger, error) {
	level, err := zapcore.ParseLevel(levelName)
	if err != nil {
		return nil, fmt.Errorf("--log-level: %q is not debug, info, warn or error", levelName)
	}
	config := zap.NewProductionEncoderConfig()
	config.EncodeTime, config.EncodeDuration = zapcore.ISO8601TimeEncoder, zapcore.StringDurationEncoder
	var encoder zapcore.Encoder
	switch {
	case format == "console" || format == "auto" && a.errIsTerminal():
		encoder = zapcore.NewConsoleEncoder(config)
	case format == "json" || format == "auto":
		encoder = zapcore.NewJSONEncoder(config)
	default:
		return nil, fmt.Errorf("--log-format: %q is not auto, json or console", format)
	}
	return zap.New(zapcore.NewCore(encoder, zapcore.Lock(zapcore.AddSync(a.err)), level)), nil
}

func (a *app) errIsTerminal() bool {
	file, ok := a.err.(*os.File)
	if !ok {
		return false
	}
	info, err := file.Stat()
	return err == nil && info.Mode()&os.ModeCharDevice != 0
}

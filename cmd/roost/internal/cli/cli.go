// Package cli is the `roost` command line.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/roost/roost/cmd/roost/internal/contexts"
	"github.com/roost/roost/cmd/roost/internal/datadir"
	"github.com/roost/roost/cmd/roost/internal/server"
	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/kinds"
	"github.com/roost/roost/proto/syntax/names"
)

// Exit codes.
const (
	exitFailure = 1
	exitUsage   = 2
	exitTimeout = 3
)

// exitError ends the CLI with a code of its own. Without a cause it says nothing.
type exitError struct {
	code  int
	cause error
}

func (e exitError) Error() string { return fmt.Sprint("exit code ", e.code) }

// withRunFailure is for a command that exits as its program does, so that a failure of its own has a code apart.
func withRunFailure(run func(*cobra.Command, []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		err := run(cmd, args)
		if _, coded := errors.AsType[exitError](err); err != nil && !coded {
			return exitError{exitRunFailure, err}
		}
		return err
	}
}

// StopSignals are those that ask a command to end.
func StopSignals() []os.Signal {
	if signal.Ignored(syscall.SIGHUP) { // as nohup has it
		return []os.Signal{os.Interrupt, syscall.SIGTERM}
	}
	return []os.Signal{os.Interrupt, syscall.SIGTERM, syscall.SIGHUP}
}

// app is one run of the CLI.
type app struct {
	in       io.Reader
	out, err io.Writer

	dataDir string
	tenant  string
	format  outputFormat
	// context is nil if the environment or the data directory says where the server is.
	context     *contexts.Context
	contextName string
	// store is for the commands on a data directory.
	store server.StoreSettings
	// running is set once the arguments have been accepted.
	running bool
}

// Run runs a command line and returns its exit code.
func Run(ctx context.Context, args []string, in io.Reader, out, errOut io.Writer) int {
	a := &app{in: in, out: out, err: errOut, format: formatTable}
	root := a.rootCommand()
	a.addCompletions(root)
	root.SetArgs(args)
	root.SetOut(out)
	root.SetErr(errOut)
	cmd, err := root.ExecuteContextC(ctx)
	if err == nil {
		return 0
	}
	if exit, ok := errors.AsType[exitError](err); ok {
		if exit.cause != nil {
			a.report(cmd, exit.cause)
		}
		return exit.code
	}
	a.report(cmd, err)
	if a.running {
		return exitFailure
	}
	a.notice("Run `%s --help` for usage.", cmd.CommandPath())
	return exitUsage
}

func (a *app) rootCommand() *cobra.Command {
	root := group("roost", "Run many stateful, mostly idle programs on a few machines")
	root.SilenceErrors, root.SilenceUsage = true, true
	root.Long = root.Short + `.

Commands find a server on this machine through its data directory. For another,
set ROOST_NATS_URL, ROOST_HTTP_URL and ROOST_TOKEN, and ROOST_CA_FILE if its
certificate is not from an authority that the system trusts. 'roost context'
saves these under a name.

The exit code is 0, 1 for a failure, or 2 for wrong usage. See the help of
diff, wait and run for theirs.`
	root.PersistentFlags().StringVar(&a.dataDir, "data-dir", string(datadir.Default()), "the server's data directory")
	root.PersistentFlags().StringVarP(&a.tenant, "tenant", "t", names.DefaultTenant, "the tenant to work in")
	root.PersistentFlags().VarP(&a.format, "output", "o", "table, json or yaml")
	root.PersistentFlags().StringVar(&a.contextName, "context", "", "the context to use in place of the current one")
	root.PersistentPreRunE = func(cmd *cobra.Command, _ []string) error { return a.prepare(cmd) }
	root.AddCommand(a.diffCommand(), a.waitCommand(""), a.describeCommand(""), a.eventsCommand(), a.contextCommand())
	root.AddCommand(a.serveCommand(), a.adminCommand(), a.statusCommand(), a.doctorCommand(), a.applyCommand(), a.runCommand(), a.watchCommand(""))
	root.AddCommand(a.uiCommand(), a.demoCommand(), a.versionCommand())
	for _, kind := range kinds.All() {
		root.AddCommand(a.kindCommand(kind))
	}
	root.AddCommand(a.apiCommand(), a.envCommand())
	return root
}

// group is a command that only holds others.
func group(use, short string) *cobra.Command {
	return &cobra.Command{Use: use, Short: short, Args: cobra.ArbitraryArgs, RunE: func(cmd *cobra.Command, args []string) error {
		if len(args) == 0 {
			return cmd.Help()
		}
		var known []string
		for _, child := range cmd.Commands() {
			known = append(known, child.Name())
		}
		return fmt.Errorf("unknown command %s; %s", apierr.Quote(args[0]), apierr.Suggest(args[0], known))
	}}
}

// action marks the errors of run as failures, not as faults of usage.
func (a *app) action(run func(ctx context.Context, args []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		a.running = true
		return run(cmd.Context(), args)
	}
}

// readEnvironment sets each flag that was not given from its ROOST_* variable.
func readEnvironment(flags *pflag.FlagSet) error {
	var faults []error
	flags.VisitAll(func(flag *pflag.Flag) {
		name := "ROOST_" + strings.ToUpper(strings.ReplaceAll(flag.Name, "-", "_"))
		if value := variable(name); value != "" && !flag.Changed {
			if err := flags.Set(flag.Name, value); err != nil {
				faults = append(faults, fmt.Errorf("%s: %w", name, err))
			}
		}
	})
	return errors.Join(faults...)
}

// variable trims the line end that a file saved on Windows leaves in a value.
func variable(name string) string { return strings.TrimSpace(os.Getenv(name)) }

// notice writes to standard error, which has nowhere to report its own failure. Further
// lines are indented, so that none in a user's text can pass for a notice of its own.
func (a *app) notice(format string, args ...any) {
	indent := ""
	for line := range strings.Lines(fmt.Sprintf(format, args...)) {
		_, _ = fmt.Fprintln(a.err, indent+printable(strings.TrimSuffix(line, "\n")))
		indent = "  "
	}
}

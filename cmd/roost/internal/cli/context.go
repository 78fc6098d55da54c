package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/roost/roost/cmd/roost/internal/contexts"
	"github.com/roost/roost/cmd/roost/internal/datadir"
	"github.com/roost/roost/proto/codec"
)

// withoutContext are the commands that work on this machine, whichever context is the current one.
var withoutContext = []string{"roost serve", "roost doctor", "roost version", "roost worker run", "roost admin rebuild", "roost context", "roost completion", "roost help"}

// prepare reads the environment, and chooses the context.
func (a *app) prepare(cmd *cobra.Command) error {
	if cmd.Name() == cobra.ShellCompRequestCmd {
		return nil // its flags are not parsed yet
	}
	flags := cmd.Root().PersistentFlags()
	contextGiven, dirGiven := flags.Changed("context"), flags.Changed("data-dir")
	if err := readEnvironment(flags); err != nil {
		return err
	}
	local := slices.ContainsFunc(withoutContext, func(path string) bool { return strings.HasPrefix(cmd.CommandPath()+" ", path+" ") })
	var err error
	switch {
	case contextGiven:
	case local || dirGiven:
		a.contextName = ""
	case a.contextName == "" && !flags.Changed("data-dir") && !environmentNamesServer():
		a.contextName, err = contexts.Default().Current()
	}
	if err == nil && a.contextName != "" {
		a.context, err = contexts.Default().Load(a.contextName)
	}
	if err != nil {
		return exitError{exitFailure, hintedError{err, "`roost context list` shows the contexts, and `roost context use --none` goes without one."}}
	}
	if !flags.Changed("tenant") {
		a.tenant = cmp.Or(a.saved().Tenant, a.tenant)
	}
	return nil
}

func environmentNamesServer() bool {
	return variable("ROOST_NATS_URL") != "" || variable("ROOST_HTTP_URL") != ""
}

// saved is the context, or an empty one.
func (a *app) saved() *contexts.Context { return cmp.Or(a.context, &contexts.Context{}) }

// override is a variable that outranks the context, unless it is meant for another server that the environment names.
func (a *app) override(name string) string {
	if a.context != nil && environmentNamesServer() {
		return ""
	}
	return variable(name)
}

// serverDir is where a server on this machine is found. Commands that write to a data directory take --data-dir alone.
func (a *app) serverDir() datadir.Dir { return datadir.Dir(cmp.Or(a.saved().DataDir, a.dataDir)) }

func (a *app) contextCommand() *cobra.Command {
	cmd := group("context", "Save how to reach a server under a name, and switch between servers")
	cmd.Aliases = []string{"contexts"}
	var given yesFlag
	remove := &cobra.Command{
		Use: "delete NAME", Aliases: []string{"rm"}, Short: "Delete a context, with the token in it", Args: oneName,
		RunE: a.action(func(ctx context.Context, args []string) error {
			if err := a.confirm(ctx, given, fmt.Sprintf("delete context %q", args[0])); err != nil {
				return err
			}
			if err := contexts.Default().Delete(args[0]); err != nil {
				return err
			}
			_, err := fmt.Fprintf(a.out, "context %q deleted\n", args[0])
			return err
		}),
	}
	given.bind(remove)
	cmd.AddCommand(a.createContextCommand(), a.useContextCommand(), remove, &cobra.Command{
		Use: "list", Aliases: []string{"ls"}, Short: "List the contexts, without their tokens", Args: cobra.NoArgs,
		RunE: a.action(func(context.Context, []string) error { return a.listContexts() }),
	})
	return cmd
}

func (a *app) createContextCommand() *cobra.Command {
	var (
		saved     contexts.Context
		readToken bool
	)
	cmd := &cobra.Command{
		Use: "create NAME", Short: "Save a server's URLs or --data-dir, with a token and the tenant in -t", Args: oneName,
		Example: `  roost context create prod --http-url https://roost.example.com:7070 --token-stdin -t acme < token
  roost context create dev --data-dir ./data`,
	}
	flags := cmd.Flags()
	flags.StringVar(&saved.NATSURL, "nats-url", "", "as ROOST_NATS_URL")
	flags.StringVar(&saved.HTTPURL, "http-url", "", "as ROOST_HTTP_URL")
	flags.StringVar(&saved.RouterURL, "router-url", "", "as ROOST_ROUTER_URL")
	flags.StringVar(&saved.CAFile, "ca-file", "", "as ROOST_CA_FILE")
	flags.StringVar(&saved.TokenFile, "token-file", "", "a file to read the token from at each use")
	flags.BoolVar(&readToken, "token-stdin", false, "read the token from standard input, and keep it in the context")
	cmd.MarkFlagsMutuallyExclusive("token-file", "token-stdin")
	cmd.PreRunE = func(*cobra.Command, []string) (err error) {
		if saved.NATSURL == "" && saved.HTTPURL == "" {
			if saved.DataDir = a.dataDir; !flags.Changed("data-dir") {
				return errors.New("give --http-url, --nats-url or --data-dir")
			}
		}
		if flags.Changed("tenant") {
			saved.Tenant = a.tenant
		}
		for _, path := range []*string{&saved.DataDir, &saved.TokenFile, &saved.CAFile} {
			if *path != "" && err == nil {
				*path, err = filepath.Abs(*path)
			}
		}
		if field, fault := saved.Check(); fault != nil {
			return fmt.Errorf("%s: %w", field, fault)
		}
		return err
	}
	cmd.RunE = a.action(func(_ context.Context, args []string) error {
		if readToken {
			secret, err := a.readSecret("-", false)
			if saved.Token = strings.TrimSpace(secret.GetValue()); err != nil || saved.Token == "" {
				return cmp.Or(err, errors.New("standard input holds no token"))
			}
		}
		if err := contexts.Default().Create(args[0], &saved); err != nil {
			return err
		}
		_, err := fmt.Fprintf(a.out, "context %q created; `roost context use %[1]s` makes it the current one\n", args[0])
		return err
	})
	return cmd
}

func (a *app) useContextCommand() *cobra.Command {
	var none bool
	cmd := &cobra.Command{Use: "use NAME", Short: "Make a context the current one"}
	cmd.Flags().BoolVar(&none, "none", false, "go without one")
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		if none {
			return cobra.NoArgs(cmd, args)
		}
		return oneName(cmd, args)
	}
	cmd.RunE = a.action(func(_ context.Context, args []string) error {
		name, outcome := "", "no context is in use"
		if !none {
			name, outcome = args[0], fmt.Sprintf("context %q is the current one", args[0])
		}
		if err := contexts.Default().Use(name); err != nil {
			return err
		}
		for _, set := range []string{"ROOST_CONTEXT", "ROOST_NATS_URL", "ROOST_HTTP_URL", "ROOST_DATA_DIR"} {
			if variable(set) != "" && !none {
				a.notice("%s is set, and outranks the current context.", set)
			}
		}
		_, err := fmt.Fprintln(a.out, outcome)
		return err
	})
	return cmd
}

func (a *app) listContexts() error {
	dir := contexts.Default()
	names, err := dir.Names()
	current, unread := dir.Current()
	faults := []error{err, unread}
	var rows [][]cell
	list := codec.Node{Kind: codec.Array}
	for _, name := range names {
		saved, err := dir.Load(name)
		if faults = append(faults, err); err != nil {
			continue
		}
		inUse := map[bool]string{true: "yes", false: "no"}[name == current]
		row := []cell{{"NAME", name}, {"CURRENT", inUse}, {"SERVER", cmp.Or(saved.HTTPURL, saved.NATSURL, saved.DataDir)}, {"TENANT", saved.Tenant}}
		item := record()
		for _, c := range row {
			item.Children = append(item.Children, textField(strings.ToLower(c.heading), c.text))
		}
		rows, list.Children = append(rows, row), append(list.Children, item)
	}
	if a.format != formatTable {
		return errors.Join(append(faults, a.printItems(list))...)
	}
	if len(names) == 0 {
		a.notice("No contexts; `roost context create` saves one.")
	}
	return errors.Join(append(faults, a.printTable(rows))...)
}

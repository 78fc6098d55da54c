package cli

import (
	"context"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/roost/roost/cmd/roost/internal/apidoc"
	"github.com/roost/roost/cmd/roost/internal/datadir"
	"github.com/roost/roost/cmd/roost/internal/server"
)

func (a *app) apiCommand() *cobra.Command {
	printer := func(use, short string, describe func([]apidoc.Endpoint) ([]byte, error)) *cobra.Command {
		return &cobra.Command{Use: use, Short: short, Args: cobra.NoArgs, RunE: a.action(func(context.Context, []string) error {
			text, err := describe(server.Endpoints())
			if err == nil {
				_, err = a.out.Write(text)
			}
			return err
		})}
	}
	subjects := func(all []apidoc.Endpoint) ([]byte, error) { return apidoc.Subjects(all), nil }
	cmd := group("api", "Describe this build's API, with no server")
	cmd.AddCommand(
		printer("openapi", "Print the HTTP API as OpenAPI 3.0, in JSON", apidoc.OpenAPI),
		printer("subjects", "Print the NATS subjects, in Markdown", subjects),
		&cobra.Command{
			Use: "reference DIRECTORY", Short: "Write the reference of the API and the CLI to a directory, in Markdown",
			Args: cobra.ExactArgs(1),
			RunE: a.action(func(_ context.Context, args []string) error { return writeReference(args[0], cmd.Root()) }),
		})
	return cmd
}

func writeReference(dir string, root *cobra.Command) error {
	pages := apidoc.Reference(server.Endpoints())
	pages["cli.md"] = apidoc.CommandLine(root, portableFlag)
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	for name, text := range pages {
		if err := os.WriteFile(filepath.Join(dir, name), text, 0o644); err != nil {
			return err
		}
	}
	return nil
}

// portableFlag describes the defaults that come from this machine, so that the reference is the same on every one.
func portableFlag(cmd *cobra.Command, flag *pflag.Flag) (help, defaultValue string) {
	switch {
	case flag.Name == "data-dir" && flag.DefValue == string(datadir.Default()):
		return flag.Usage + " (default: $XDG_STATE_HOME/roost, or ~/.local/state/roost)", ""
	case flag.Name == "name" && cmd.CommandPath() == "roost worker run":
		return flag.Usage + " (default: made from the host's name)", ""
	case flag.Name == "owner":
		owner := strings.NewReplacer(localUser(), "USER@HOST")
		return owner.Replace(flag.Usage), owner.Replace(flag.DefValue)
	}
	return flag.Usage, flag.DefValue
}

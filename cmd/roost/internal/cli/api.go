package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/roost/roost/cmd/roost/internal/apidoc"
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
	cmd := group("api", "Describe this build's API, with no server")
	cmd.AddCommand(
		printer("openapi", "Print the HTTP API as OpenAPI 3.0, in JSON", apidoc.OpenAPI),
		printer("subjects", "Print the NATS subjects, in Markdown", func(all []apidoc.Endpoint) ([]byte, error) { return apidoc.Subjects(all), nil }))
	return cmd
}

package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/roost/roost/cmd/roost/internal/demo"
)

func (a *app) demoCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "demo",
		Short: "Count, suspend and wake an actor, on a temporary server",
		Long: `Count, suspend and wake an actor, on a temporary server.

It needs no other program or file. The server has free ports on loopback and a
data directory in TMPDIR, which is removed at the end. Contexts and ROOST_*
variables have no effect on it.`,
		Args: cobra.NoArgs,
		// This replaces the root's hook, since the demo must ignore the user's variables and context.
		PersistentPreRun: func(*cobra.Command, []string) {},
		RunE: a.action(func(ctx context.Context, _ []string) error {
			return demo.Run(ctx, func(ctx context.Context, args []string) int { return Run(ctx, args, a.in, a.out, a.err) }, a.out)
		}),
	}
	cmd.AddCommand(&cobra.Command{
		Use: "counter", Hidden: true, Args: cobra.NoArgs,
		RunE: a.action(func(ctx context.Context, _ []string) error { return demo.Counter(ctx) }),
	})
	return cmd
}

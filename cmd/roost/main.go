// Command roost is Roost's server and its CLI.
package main

import (
	"context"
	"os"
	"os/signal"

	"github.com/roost/roost/cmd/roost/internal/cli"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), cli.StopSignals()...)
	// A second signal ends the process at once, unless the command takes it itself.
	context.AfterFunc(ctx, stop)
	os.Exit(cli.Run(ctx, os.Args[1:], os.Stdin, os.Stdout, os.Stderr))
}

package cli

import (
	"context"
	"errors"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/proto"

	"github.com/roost/roost/cmd/roost/internal/datadir"
	"github.com/roost/roost/cmd/roost/internal/server"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/subjects"
)

func (a *app) workerCommands() []*cobra.Command {
	const kind = kinds.Worker
	return []*cobra.Command{
		a.runWorkerCommand(),
		a.verbCommand(verb{kind: kind, name: subjects.Drain, short: "Suspend a worker's actors, and give it nothing new", waits: true, request: func(g verbInput) (proto.Message, error) {
			return &v1.DrainWorkerRequest{Name: g.name, Wait: g.wait}, nil
		}}),
		a.verbCommand(verb{kind: kind, name: subjects.Resume, short: "End a drain", request: func(g verbInput) (proto.Message, error) {
			return &v1.ResumeWorkerRequest{Name: g.name}, nil
		}}),
		a.verbCommand(verb{kind: kind, name: subjects.Delete, short: "Forget a worker that is OFFLINE or LOST", request: func(g verbInput) (proto.Message, error) {
			return &v1.DeleteWorkerRequest{Name: g.name}, nil
		}}),
	}
}

func (a *app) runWorkerCommand() *cobra.Command {
	var (
		settings server.WorkerSettings
		daemon   daemon
	)
	cmd := &cobra.Command{
		Use:   "run",
		Short: "Run a worker in this process",
		Long: `Run a worker for the server at ROOST_HTTP_URL, with ROOST_TOKEN, as from
'roost token create NAME --worker NAME'. ROOST_CA_FILE names who signed the server's certificate.
For a cluster, ROOST_HTTP_URL has all its servers, between commas.

Without those it works for the server on this machine. --data-dir is the worker's own
directory; by default, or if it names a server's, that is <data-dir>-worker-<name>.
Each flag is also a variable: --slots is ROOST_SLOTS.
SIGTERM or Ctrl-C suspends its actors, stops its executables and exits.`,
		Args: cobra.NoArgs,
		PreRunE: func(cmd *cobra.Command, _ []string) error {
			return daemon.prepare(a, cmd, &settings.HostSettings, settings.Check)
		},
		RunE: a.action(func(ctx context.Context, _ []string) (err error) {
			if settings.DataDir, err = a.absoluteDataDir(); err != nil {
				return err
			}
			if a.dataDir == string(datadir.Default()) || settings.DataDir.HasLog() {
				settings.DataDir += datadir.Dir("-worker-" + settings.Name)
			} else {
				a.dataDir = string(datadir.Default())
			}
			settings.Launch.Sandbox.Private = []string{a.dataDir} // that of a server on this machine
			if settings.ServerURL = a.endpoints().HTTPURL; settings.ServerURL == "" {
				return errors.New("set ROOST_HTTP_URL to the server's HTTP address")
			}
			if settings.Trust, err = a.trust(); err != nil {
				return err
			}
			if settings.Token, err = a.token(settings.ServerURL); err != nil {
				return err
			}
			return server.RunWorker(ctx, settings, daemon.logger)
		}),
	}
	hostname, _ := os.Hostname() // then --name is required
	short, _, _ := strings.Cut(strings.ToLower(hostname), ".")
	settings.Bind(cmd.Flags(), strings.Trim(notInNames.ReplaceAllString(short, "-"), "-"))
	daemon.bind(cmd)
	return cmd
}

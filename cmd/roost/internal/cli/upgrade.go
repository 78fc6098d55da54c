package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/roost/roost/commands/client"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/subjects"
)

func (a *app) restartCommand() *cobra.Command {
	var force bool
	cmd := a.verbCommand(verb{kind: kinds.Actor, name: subjects.Restart, short: "Start an actor's program afresh, with its template and env as they are now", waits: true, request: func(g verbInput) (proto.Message, error) {
		return &v1.RestartActorRequest{Name: g.name, Wait: g.wait, Force: force}, nil
	}})
	cmd.Flags().BoolVar(&force, "force", false, "go on even if its saved memory cannot be woken for a SIGTERM")
	return cmd
}

func (a *app) upgradeCommand() *cobra.Command {
	var (
		request                     v1.UpgradeActorsRequest
		wait, minReady, slotTimeout time.Duration
		commandID                   string
	)
	cmd := &cobra.Command{
		Use: "upgrade -l SELECTOR --template NAME", Short: "Move actors to another template, in batches, and stop if they fail", Args: cobra.NoArgs,
		Example: "  roost actor upgrade -l app=notes --template notes-v2",
	}
	flags := cmd.Flags()
	flags.StringVarP(&request.LabelSelector, "selector", "l", "", "the actors, by their labels")
	flags.BoolVar(&request.All, "all", false, "all of the tenant's actors")
	flags.StringVar(&request.Template, "template", "", "the new template, as NAME or TENANT/NAME (required)")
	flags.Uint32Var(&request.BatchSize, "batch-size", 10, "actors that are upgraded at once")
	flags.Uint32Var(&request.MaxFailures, "max-failures", 0, "actors that may fail before it stops")
	flags.DurationVar(&minReady, "min-ready", 0, "how long the new program must last once it is ready")
	flags.DurationVar(&slotTimeout, "slot-timeout", 10*time.Minute, "how long an actor may wait for a slot")
	flags.DurationVar(&wait, "wait", time.Hour, "how long to follow it; 0 returns once it has begun")
	flags.StringVar(&commandID, "command-id", "", "begin it once, however often it is run with this id")
	cmd.MarkFlagsOneRequired("selector", "all")
	cmd.RunE = a.connected(func(ctx context.Context, c *client.Client, _ []string) error {
		var options []client.Option
		if commandID != "" {
			options = append(options, client.WithCommandID(commandID))
		}
		request.MinReady, request.SlotTimeout = ifGiven(flags, "min-ready", minReady), durationpb.New(slotTimeout)
		reply, err := c.UpgradeActors(ctx, a.tenant, &request, options...)
		if err != nil {
			return err
		}
		operation := reply.GetOperation()
		if wait > 0 {
			operation, err = a.followRollout(ctx, c, kinds.RefOf(operation), wait)
		}
		switch {
		case operation != nil && a.format != formatTable:
			return cmp.Or(a.printMessage(operation), err)
		case err != nil:
			return err
		case wait == 0:
			return a.printOutcome(verb{kind: kinds.Operation}, operation, true)
		}
		_, err = fmt.Fprintf(a.out, "%s is %s: %s\n", kinds.RefOf(operation), operation.GetStatus().GetState(), operation.GetStatus().GetRollout().Summary())
		return err
	})
	return cmd
}

func (a *app) followRollout(ctx context.Context, c *client.Client, ref kinds.Ref, wait time.Duration) (*v1.Operation, error) {
	a.notice("%s has begun, and goes on without this command", ref)
	ctx, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	shown, told := "", time.Now()
	return c.WaitOperation(ctx, ref.Name, func(status *v1.OperationStatus) {
		if progress := status.GetProgress(); progress != shown && time.Since(told) >= time.Second {
			shown, told = progress, time.Now()
			a.notice("%s", progress)
		}
	})
}

func templateCell(actor *v1.Actor) string {
	if actor.GetStatus().UpgradePending() {
		return actor.DataTemplate() + "->" + actor.GetSpec().GetTemplate()
	}
	return actor.GetSpec().GetTemplate()
}

// envFlags are an actor's own variables.
type envFlags struct {
	values, secrets []string
}

func (e *envFlags) bind(cmd *cobra.Command) {
	cmd.Flags().StringArrayVarP(&e.values, "env", "e", nil, "a variable of this actor's, as NAME=value")
	cmd.Flags().StringArrayVar(&e.secrets, "secret", nil, "one that holds a secret, as NAME=SECRET")
}

func (e *envFlags) variables() ([]*v1.EnvVar, error) {
	var given []*v1.EnvVar
	for i, entry := range slices.Concat(e.values, e.secrets) {
		switch name, value, paired := strings.Cut(entry, "="); {
		case i < len(e.values) && paired:
			given = append(given, &v1.EnvVar{Name: name, Value: value})
		case i < len(e.values):
			return nil, fmt.Errorf("--env %q is not NAME=value", entry)
		case value == "":
			return nil, errors.New("--secret takes NAME=SECRET, a variable's name and a secret's")
		default:
			given = append(given, &v1.EnvVar{Name: name, Secret: value})
		}
	}
	return given, nil
}

package cli

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/roost/roost/commands/client"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/subjects"
)

func (a *app) operationCommands() []*cobra.Command {
	const kind = kinds.Operation
	var timeout time.Duration
	retry := a.verbCommand(verb{kind: kind, name: subjects.Retry, short: "Run an operation again that failed or was cancelled", waits: true, request: func(g verbInput) (proto.Message, error) {
		request := &v1.RetryOperationRequest{Name: g.name, Wait: g.wait}
		if timeout != 0 {
			request.Timeout = durationpb.New(timeout)
		}
		return request, nil
	}})
	retry.Flags().DurationVar(&timeout, "timeout", 0, "how long it may take this time (default: as before)")
	return []*cobra.Command{a.waitOperationCommand(), retry, a.verbCommand(verb{kind: kind, name: subjects.Cancel, short: "Stop an operation", request: func(g verbInput) (proto.Message, error) {
		return &v1.CancelOperationRequest{Name: g.name}, nil
	}})}
}

func (a *app) waitOperationCommand() *cobra.Command {
	var timeout time.Duration
	cmd := &cobra.Command{Use: "wait NAME", Short: "Show an operation's progress until it ends; exit with 1 unless it succeeds", Args: oneName}
	cmd.Flags().DurationVar(&timeout, "timeout", time.Hour, "how long to wait")
	cmd.RunE = a.connected(func(ctx context.Context, c *client.Client, args []string) error {
		ctx, cancel := context.WithTimeout(ctx, timeout)
		defer cancel()
		operation, err := c.WaitOperation(ctx, args[0], func(status *v1.OperationStatus) {
			if status.GetMessage() != "" {
				a.notice("attempt %d failed: %s", status.GetAttempts(), status.GetMessage())
			} else if status.GetProgress() != "" {
				a.notice("%s", status.GetProgress())
			}
		})
		switch {
		case !operation.GetStatus().GetState().Retriable() && err != nil:
			return err
		case a.format != formatTable:
			return cmp.Or(a.printMessage(operation), err)
		case err != nil:
			return err
		}
		return a.printOutcome(verb{kind: kinds.Operation}, operation, true)
	})
	return cmd
}

func operationCells(operation *v1.Operation) []cell {
	spec, status := operation.GetSpec(), operation.GetStatus()
	progress := status.GetProgress()
	if rollout := status.GetRollout(); rollout != nil {
		progress = rollout.Summary() // which outlasts the operation
	}
	return []cell{{"ACTION", spec.GetAction().String()}, {"TENANT", spec.GetTenant()}, {"ATTEMPTS", fmt.Sprint(status.GetAttempts())}, {"PROGRESS", progress}}
}

package cli

import (
	"context"
	"errors"
	"slices"

	"github.com/spf13/cobra"

	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/workers"
	"github.com/roost/roost/workers/doctor"
)

func (a *app) doctorCommand() *cobra.Command {
	var runsc string
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Say what a worker on this machine can run, and how to get the rest",
		Long: `Say what a worker on this machine can run, and how to get the rest.

Run it as the worker's user. It needs no server. It starts, saves and restores a small
sandbox, and exits with 1 if anything is missing.`,
		Args:    cobra.NoArgs,
		PreRunE: func(cmd *cobra.Command, _ []string) error { return readEnvironment(cmd.Flags()) },
		RunE: a.action(func(ctx context.Context, _ []string) error {
			checkup, err := doctor.Examine(ctx, runsc)
			if err == nil {
				err = a.printChecks(checkup)
			}
			if err == nil && slices.ContainsFunc(checkup.GetFindings(), func(finding *v1.Checkup_Finding) bool { return !finding.GetOk() }) {
				return exitError{exitFailure, errors.New("not all of SANDBOX works on this machine")}
			}
			return err
		}),
	}
	workers.BindRunsc(cmd.Flags(), &runsc)
	return cmd
}

func (a *app) printChecks(checkup *v1.Checkup) error {
	if a.format != formatTable {
		return a.printMessage(checkup)
	}
	var rows [][]cell
	for _, finding := range checkup.GetFindings() {
		answer := map[bool]string{true: "yes", false: "NO"}[finding.GetOk()]
		rows = append(rows, []cell{{"CHECK", finding.GetName()}, {"OK", answer}, {"FOUND", finding.GetFound()}})
	}
	err := a.printTable(rows)
	for _, finding := range checkup.GetFindings() {
		if finding.GetAdvice() != "" {
			a.notice("\n%s: %s", finding.GetName(), finding.GetAdvice())
		}
	}
	return err
}

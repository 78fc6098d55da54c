package cli

import (
	"context"
	"fmt"
	"path"
	"strings"

	"github.com/aymanbagabas/go-udiff"
	"github.com/spf13/cobra"

	"github.com/roost/roost/cmd/roost/internal/cli/apply"
	"github.com/roost/roost/cmd/roost/internal/manifest"
	"github.com/roost/roost/commands/client"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
)

// The exit codes are those of diff(1).
const (
	exitDifferent = 1
	exitTrouble   = 2
)

func (a *app) diffCommand() *cobra.Command {
	var (
		flags     planFlags
		different bool
	)
	cmd := &cobra.Command{
		Use:   "diff -f FILE",
		Short: "Show what apply would change",
		Long: `Show what apply would change, as a unified diff, after the same checks.

The exit code is 0 if nothing would change, 1 if something would, and 2 for a failure.`,
	}
	flags.bind(cmd)
	run := a.planned(&flags, func(_ context.Context, _ *client.Client, plan *apply.Plan) error {
		for _, step := range plan.Steps {
			if step.Outcome == apply.Unchanged || step.Outcome == apply.Skipped {
				continue
			}
			different = true
			if err := a.printDiff(step); err != nil {
				return err
			}
		}
		return nil
	})
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if err := run(cmd, args); err != nil {
			return exitError{exitTrouble, err}
		}
		if different {
			return exitError{code: exitDifferent}
		}
		return nil
	}
	return cmd
}

func (a *app) printDiff(step *apply.Step) (err error) {
	const nothing = "/dev/null"
	from, to := nothing, nothing
	var before, after string
	if step.Existing != nil {
		from = path.Join("live", step.Ref.Tenant, string(step.Ref.Kind), step.Ref.Name)
		if before, err = comparedText(step.Ref, step.Existing, "(hidden: as it is)"); err != nil {
			return err
		}
	}
	if step.Document != nil {
		to = printable(step.Document.Place(""))
		if after, err = comparedText(step.Ref, step.Document.Request, "(hidden: as in the document)"); err != nil {
			return err
		}
	}
	if before == after {
		_, err = fmt.Fprintln(a.out, step.Ref, "would no longer be deleted")
		return err
	}
	_, err = fmt.Fprint(a.out, udiff.Unified(from, to, before, after))
	return err
}

// comparedText is what a caller sets of an object, as a manifest. Hidden stands for a secret's value.
func comparedText(ref kinds.Ref, object kinds.Object, hidden string) (string, error) {
	shown := manifest.Settable(object, ref.Kind)
	shown.GetMetadata().Tenant, shown.GetMetadata().Name = ref.Tenant, ref.Name
	if secret, ok := shown.(*v1.Secret); ok {
		secret.Spec.Value = hidden
	}
	root, err := manifestOf(shown)
	if err != nil {
		return "", err
	}
	var text strings.Builder
	err = writeYAML(&text, root)
	return text.String(), err
}

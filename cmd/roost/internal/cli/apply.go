package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/roost/roost/cmd/roost/internal/cli/apply"
	"github.com/roost/roost/cmd/roost/internal/manifest"
	"github.com/roost/roost/commands/client"
	"github.com/roost/roost/proto/bundle"
	"github.com/roost/roost/proto/codec"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/subjects"
	"github.com/roost/roost/proto/syntax/selector"
)

// planFlags are those that apply and diff share.
type planFlags struct {
	sources  manifest.Sources
	prune    bool
	labels   string
	selector selector.Selector
}

func (f *planFlags) bind(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringArrayVarP(&f.sources.Paths, "file", "f", nil, "a manifest, a directory of them, or - for standard input")
	flags.BoolVarP(&f.sources.Recursive, "recursive", "R", false, "also read the directories in a directory")
	flags.BoolVar(&f.prune, "prune", false, "delete what an earlier apply created, if it matches -l and no document describes it")
	flags.StringVarP(&f.labels, "selector", "l", "", "for --prune: labels that all documents have, such as app=shop")
	cmd.Args = func(_ *cobra.Command, args []string) (err error) {
		// Arguments are files too, since the shell expands -f *.yaml to one flag and several arguments.
		if f.sources.Paths = append(f.sources.Paths, args...); len(f.sources.Paths) == 0 {
			return errors.New("name a file or a directory with -f, or - for standard input")
		}
		switch f.selector, err = selector.Parse(f.labels); {
		case err != nil:
			return fmt.Errorf("--selector: %w", err)
		case f.prune && f.selector.Matches(nil):
			return errors.New("--prune needs -l with a label that sets these objects apart from others, such as -l app=shop")
		case !f.prune && f.labels != "":
			return errors.New("-l only says what to prune; add --prune")
		}
		return nil
	}
}

// planned is an action on a plan that has no faults.
func (a *app) planned(f *planFlags, run func(context.Context, *client.Client, *apply.Plan) error) func(*cobra.Command, []string) error {
	return a.action(func(ctx context.Context, _ []string) error {
		f.sources.Input = a.in
		documents, err := interruptibly(ctx, f.sources.Read)
		if err != nil {
			return err
		}
		c, err := a.connect(ctx, a.endpoints())
		if err != nil {
			return err
		}
		defer c.Close()
		plan, err := apply.New(ctx, c, documents, apply.Config{Tenant: a.tenant, Prune: f.selector})
		if err != nil {
			return hintedError{err, "Nothing was changed."}
		}
		for _, note := range plan.Notes {
			a.notice("%s", note)
		}
		return run(ctx, c, plan)
	})
}

func (a *app) applyCommand() *cobra.Command {
	var (
		flags  planFlags
		dryRun bool
		given  yesFlag
	)
	cmd := &cobra.Command{
		Use:   "apply -f FILE",
		Short: "Create or update the objects that YAML or JSON documents describe",
		Long: `Create or update the objects that documents of {kind, metadata, spec} describe.

An object that is already as described is left alone. One that differs is
updated if its kind allows that, and is an error otherwise. The server
checks all commands in a dry run first, and none is sent if it would refuse any.

A document without metadata.tenant goes to the tenant in -t. Documents are ordered so that
each object follows those that it needs. status, uid and version are ignored. A document that was
printed from something the server made, such as a replica, is skipped if that object is gone.
A secret without a value only matches one that exists.

Of a directory, the files that end in .yaml, .yml or .json and are not hidden are read. A file may be
UTF-8, or UTF-16 with a byte-order mark. JSON may be one object, a list, or one value after another.
An unquoted 1.10, 007 or no in a string field stays as written.`,
		Example: "  roost apply -f shop/\n  roost apply -f shop/ --prune -l app=shop --dry-run",
	}
	flags.bind(cmd)
	given.bind(cmd)
	cmd.Flags().BoolVar(&dryRun, "dry-run", false, "check everything and say what would happen, but change nothing")
	cmd.RunE = a.planned(&flags, func(ctx context.Context, c *client.Client, plan *apply.Plan) error {
		report := applyReport{app: a, dryRun: dryRun}
		if dryRun {
			for _, step := range plan.Steps {
				report.add(step)
			}
			return report.finish()
		}
		if err := a.confirmPruning(ctx, given, plan); err != nil {
			return err
		}
		err := plan.Send(ctx, defaultWait, apply.Observer{
			Done: report.add, Waiting: func(ref kinds.Ref) func() { return a.showProgress(ctx, c, ref) },
			Upload: func(ctx context.Context, tenant string, folder *bundle.Folder) (*v1.Code, error) {
				return a.upload(ctx, c, tenant, folder)
			},
		})
		faults := []error{err, report.finish()}
		// Programs are awaited only after all are sent, since one may need another that comes after it.
		giveUp := time.Now().Add(defaultWait)
		for _, step := range report.steps {
			if step.Document != nil && !step.Document.ServerMade() && err == nil && ctx.Err() == nil {
				faults = append(faults, step.Document.Locate(awaitLaunch(ctx, c, step.Ref, giveUp)))
			}
		}
		return errors.Join(faults...)
	})
	return cmd
}

func (a *app) confirmPruning(ctx context.Context, given yesFlag, plan *apply.Plan) error {
	count := plan.Count(apply.Pruned)
	if count == 0 || given {
		return nil
	}
	for _, step := range plan.Steps {
		if step.Outcome == apply.Pruned {
			a.notice("%s would be pruned", step.Ref)
		}
	}
	if count == 1 {
		return a.confirm(ctx, given, "apply, and delete this object")
	}
	return a.confirm(ctx, given, fmt.Sprintf("apply, and delete these %d objects", count))
}

// applyReport prints a line for each step as it ends, or at the end one list of all.
type applyReport struct {
	app    *app
	dryRun bool
	steps  []*apply.Step
	err    error
}

func (r *applyReport) add(step *apply.Step) {
	if r.steps = append(r.steps, step); r.app.format != formatTable {
		return
	}
	line := fmt.Sprint(step.Ref, " ", step.Outcome)
	if r.dryRun {
		line += " (dry run)"
	}
	_, err := fmt.Fprintln(r.app.out, line)
	r.err = cmp.Or(r.err, err)
}

func (r *applyReport) finish() error {
	if r.app.format == formatTable {
		return r.err
	}
	list := codec.Node{Kind: codec.Array}
	for _, step := range r.steps {
		list.Children = append(list.Children, record(
			textField("kind", string(step.Ref.Kind)), textField("tenant", step.Ref.Tenant), textField("name", step.Ref.Name), textField("outcome", string(step.Outcome))))
	}
	return r.app.printItems(list)
}

// awaitLaunch reports a program that did not start. It does not wait for one that waits for something else.
func awaitLaunch(ctx context.Context, c *client.Client, ref kinds.Ref, giveUp time.Time) error {
	const poll = 10 * time.Millisecond
	for ; (ref.Kind == kinds.Executable || ref.Kind == kinds.ReplicaSet) && time.Now().Before(giveUp); time.Sleep(poll) {
		object, err := fetch(ctx, c, ref)
		if err != nil {
			return err
		}
		if state, message := ref.Kind.Status(object); message != "" || !slices.Contains([]string{"PENDING", "STARTING", "SCALING"}, state) {
			return startFailure(object)
		}
	}
	return nil
}

func fetch(ctx context.Context, c *client.Client, ref kinds.Ref) (kinds.Object, error) {
	object := ref.Kind.New()
	return object, c.Query(ctx, ref.Tenant, ref.Kind, subjects.Get, &v1.GetRequest{Name: ref.Name}, object)
}

// interruptibly lets Ctrl-C end a read of standard input.
func interruptibly[T any](ctx context.Context, read func() (T, error)) (none T, _ error) {
	var (
		result T
		done   = make(chan error, 1)
	)
	go func() {
		var err error
		result, err = read()
		done <- err
	}()
	select {
	case err := <-done:
		return result, err
	case <-ctx.Done():
		return none, ctx.Err()
	}
}

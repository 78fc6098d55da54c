package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/roost/roost/commands/client"
	"github.com/roost/roost/proto/codec"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/syntax/selector"
)

// describeCommand is for one kind, or for any if kind is empty.
func (a *app) describeCommand(kind kinds.Kind) *cobra.Command {
	var (
		refs   []kinds.Ref
		events uint32
	)
	cmd := &cobra.Command{Use: targetsUsage("describe", kind), Short: "Show all of an object, with its conditions and recent events"}
	cmd.Flags().Uint32VarP(&events, "events", "n", 10, "how many events to show")
	cmd.PreRunE = func(_ *cobra.Command, args []string) (err error) {
		if a.format != formatTable && variable("ROOST_OUTPUT") == "" {
			return fmt.Errorf("describe is for people; for %s use get and history", a.format)
		}
		refs, err = a.targets(kind, args)
		return err
	}
	cmd.RunE = a.connected(func(ctx context.Context, c *client.Client, _ []string) error {
		for i, ref := range refs {
			text, err := describe(ctx, c, ref, events)
			if i > 0 {
				text = "\n" + text
			}
			if err == nil {
				_, err = io.WriteString(a.out, text)
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
	return cmd
}

// description is written to memory, which cannot fail.
type description struct{ strings.Builder }

func (d *description) line(name, text string) {
	if text != "" {
		_, _ = fmt.Fprintf(d, "%-9s %s\n", name+":", printable(text)) // into memory
	}
}

func (d *description) section(name string, write func(io.Writer) error) error {
	var text strings.Builder
	err := write(&text)
	if text.Len() > 0 {
		d.WriteString(name + ":\n")
	}
	for line := range strings.Lines(text.String()) {
		d.WriteString("  " + line)
	}
	return err
}

func (d *description) table(name string, rows [][]cell) error {
	return d.section(name, func(to io.Writer) error { return (&table{to: to}).print(rows...) })
}

// fields shows a part of the object, but for what is shown in another way.
func (d *description) fields(name string, node *codec.Node, shown ...string) error {
	if node == nil {
		return nil
	}
	rest := record(slices.DeleteFunc(node.Children, func(child codec.Node) bool { return slices.Contains(shown, child.Key) })...)
	if len(rest.Children) == 0 {
		return nil
	}
	return d.section(name, func(to io.Writer) error { return writeYAML(to, rest) })
}

func describe(ctx context.Context, c *client.Client, ref kinds.Ref, events uint32) (string, error) {
	object, err := fetch(ctx, c, ref)
	if err != nil {
		return "", err
	}
	root, err := manifestOf(object)
	if err != nil {
		return "", err
	}
	var (
		d              description
		metadata       = object.GetMetadata()
		state, message = ref.Kind.Status(object)
		created        = metadata.GetCreateTime().AsTime()
	)
	d.line("Kind", root.Child("kind").Text)
	d.line("Name", ref.Name)
	d.line("Tenant", ref.Tenant)
	d.line("UID", metadata.GetUid())
	d.line("Created", fmt.Sprintf("%s (%s ago)", created.Local().Format(time.DateTime), age(time.Since(created))))
	d.line("Labels", selector.Equal(metadata.GetLabels()).String())
	d.line("State", state)
	d.line("Message", message)
	err = cmp.Or(
		d.fields("Annotations", root.Child("metadata").Child("annotations")), d.fields("Spec", root.Child("spec")),
		d.fields("Status", root.Child("status"), "state", "message", "conditions"), d.table("Conditions", conditionRows(object)))
	if err != nil || events == 0 {
		return d.String(), err
	}
	recent, err := recentHistory(ctx, c, ref, events)
	if err == nil {
		err = d.table("Events", eventRows(recent.Items, metadata.GetUid()))
	}
	return d.String(), err
}

func conditionRows(object kinds.Object) (rows [][]cell) {
	conditions, _ := conditionsOf(object)
	for _, c := range conditions {
		rows = append(rows, []cell{
			{"TYPE", c.GetType()}, {"STATUS", c.GetStatus().String()}, {"FOR", age(time.Since(c.GetLastTransitionTime().AsTime()))},
			{"REASON", c.GetReason()}, {"MESSAGE", c.GetMessage()},
		})
	}
	return rows
}

// eventRows leaves out the events of earlier objects of the same name.
func eventRows(changes []*v1.Change, uid string) (rows [][]cell) {
	for _, change := range changes {
		if change.GetUid() == uid {
			rows = append(rows, []cell{{"AGE", age(time.Since(change.GetTime().AsTime()))}, {"EVENT", change.GetType()}, {"BY", change.GetPrincipal()}, {"DETAILS", shortDetails(change)}})
		}
	}
	return rows
}

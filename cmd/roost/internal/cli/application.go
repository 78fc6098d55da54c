package cli

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/fieldmaskpb"

	"github.com/roost/roost/commands/client"
	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/subjects"
)

func (a *app) applicationCommands() []*cobra.Command {
	return []*cobra.Command{
		a.applicationSpecCommand(subjects.Create, "Group objects, to see whether they are all ready", func(g verbInput, flags *applicationFlags) (proto.Message, error) {
			spec, err := flags.spec()
			return &v1.CreateApplicationRequest{Metadata: g.metadata, Spec: spec, Wait: g.wait}, err
		}),
		a.applicationSpecCommand(subjects.Update, "Replace the parts of an application's spec that are given", func(g verbInput, flags *applicationFlags) (proto.Message, error) {
			request := &v1.UpdateApplicationRequest{Name: g.name, UpdateMask: flags.mask(), Wait: g.wait}
			if request.GetUpdateMask() == nil {
				return request, nil // without a mask, a spec would replace all
			}
			spec, err := flags.spec()
			request.Spec = spec
			return request, err
		}),
		a.verbCommand(verb{
			kind: kinds.Application, name: subjects.Delete, short: "Delete an application, but none of its components", waits: true,
			request: func(g verbInput) (proto.Message, error) {
				return &v1.DeleteApplicationRequest{Name: g.name, Wait: g.wait}, nil
			},
		}),
		a.componentsCommand(), a.treeCommand(),
	}
}

func (a *app) applicationSpecCommand(name subjects.Verb, short string, request func(verbInput, *applicationFlags) (proto.Message, error)) *cobra.Command {
	var (
		flags applicationFlags
		sent  verbInput
	)
	cmd := a.verbCommand(verb{
		kind: kinds.Application, name: name, short: short, waits: true,
		request: func(g verbInput) (proto.Message, error) {
			sent = g
			return request(g, &flags)
		},
		// The application's state follows the command's own event, so the reply does not have it.
		print: func(proto.Message) error {
			now, err := client.Get[*v1.Application](sent.ctx, sent.client, a.tenant, sent.name)
			if err == nil {
				_, err = fmt.Fprintf(a.out, "%s %sd, %s\n", kinds.RefOf(now), name, printable(stateText(now.GetStatus())))
			}
			return err
		},
	})
	// An application is often made before its components.
	wait := cmd.Flags().Lookup("wait")
	wait.DefValue, wait.Usage = "0s", "how long to wait until it is READY"
	_ = wait.Value.Set(wait.DefValue) // it is a duration
	flags.bind(cmd)
	return cmd
}

type applicationFlags struct {
	cmd                      *cobra.Command
	core, parent             string
	components, match, kinds []string
}

func (f *applicationFlags) bind(cmd *cobra.Command) {
	f.cmd = cmd
	cmd.Flags().StringVar(&f.core, "core", "", "an executable that has to be running")
	cmd.Flags().StringSliceVarP(&f.components, "component", "c", nil, "components, as KIND/NAME")
	cmd.Flags().StringSliceVar(&f.match, "match", nil, "also all objects that have these labels, as key=value")
	cmd.Flags().StringSliceVar(&f.kinds, "match-kind", nil, "of those, only these kinds")
	cmd.Flags().StringVar(&f.parent, "parent", "", "an application that has to list this one")
}

// mask names the fields whose flags were given. It is nil if none was.
func (f *applicationFlags) mask() *fieldmaskpb.FieldMask {
	mask := &fieldmaskpb.FieldMask{}
	for flag, path := range map[string]string{
		"core": "spec.core", "parent": "spec.parent", "component": "spec.components", "match": "spec.selector.matchLabels", "match-kind": "spec.selector.kinds",
	} {
		if f.cmd.Flags().Changed(flag) {
			mask.Paths = append(mask.Paths, path)
		}
	}
	if len(mask.GetPaths()) == 0 {
		return nil
	}
	mask.Normalize()
	return mask
}

func (f *applicationFlags) spec() (*v1.ApplicationSpec, error) {
	spec := &v1.ApplicationSpec{Core: f.core, Parent: f.parent}
	for _, text := range f.components {
		kind, name, found := strings.Cut(text, "/")
		if !found {
			return nil, exitError{exitUsage, fmt.Errorf("--component takes KIND/NAME, such as executable/web, not %s", apierr.Quote(text))}
		}
		spec.Components = append(spec.Components, &v1.ComponentReference{Kind: kind, Name: name})
	}
	if len(f.match)+len(f.kinds) > 0 {
		spec.Selector = &v1.ComponentSelector{MatchLabels: map[string]string{}, Kinds: f.kinds}
	}
	for _, text := range f.match {
		key, value, found := strings.Cut(text, "=")
		if !found {
			return nil, exitError{exitUsage, fmt.Errorf("--match takes key=value, not %s", apierr.Quote(text))}
		}
		spec.Selector.MatchLabels[key] = value
	}
	return spec, nil
}

func applicationCells(status *v1.ApplicationStatus) []cell {
	counts := status.GetCounts()
	return []cell{
		{"READY", fmt.Sprintf("%d/%d", counts.GetReady(), counts.GetTotal())}, {"FAILED", fmt.Sprint(counts.GetFailed())},
		{"STALE", yesOrEmpty(status.GetStale())}, {"REASON", status.GetReason()},
	}
}

func yesOrEmpty(set bool) string {
	if set {
		return "yes"
	}
	return ""
}

func stateText(status *v1.ApplicationStatus) string {
	if status.GetMessage() == "" {
		return status.GetState().String()
	}
	return status.GetState().String() + ": " + status.GetMessage()
}

func (a *app) componentsCommand() *cobra.Command {
	var request v1.ComponentsRequest
	cmd := &cobra.Command{
		Use: "components NAME", Short: "List an application's components, each with its state", Args: oneName,
		RunE: a.connected(func(ctx context.Context, c *client.Client, args []string) error {
			request.Name = args[0]
			all, err := gather(c.Components(ctx, a.tenant, &request))
			switch {
			case err != nil:
				return err
			case a.format != formatTable:
				return printList(a, &v1.ComponentList{}, all)
			case len(all.Items) == 0:
				a.notice("No components.")
				return nil
			}
			rows := make([][]cell, len(all.Items))
			for i, component := range all.Items {
				rows[i] = []cell{
					{"KIND", component.GetKind()}, {"NAME", component.GetName()}, {"STATE", component.GetState().String()},
					{"STALE", yesOrEmpty(component.GetStale())}, {"REASON", component.GetReason()}, {"MESSAGE", component.GetMessage()},
				}
			}
			return a.printTable(rows)
		}),
	}
	cmd.Flags().StringVar(&request.State, "state", "", "only those in this state: READY, PROGRESSING or FAILED")
	return cmd
}

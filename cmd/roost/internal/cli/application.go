package cli

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/proto"

	"github.com/roost/roost/commands/client"
	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/subjects"
)

func (a *app) applicationCommands() []*cobra.Command {
	return []*cobra.Command{
		a.applicationSpecCommand(subjects.Create, "Group objects under one verdict on readiness", func(g given, revise specRevision) (proto.Message, error) {
			request := &v1.CreateApplicationRequest{Metadata: g.metadata, Spec: &v1.ApplicationSpec{}, Wait: g.wait}
			return request, revise(request.GetSpec())
		}),
		a.applicationSpecCommand(subjects.Update, "Replace the parts of an application's spec that are given", func(g given, revise specRevision) (proto.Message, error) {
			current, err := client.Get[*v1.Application](g.ctx, g.client, a.tenant, g.name)
			if err != nil {
				return nil, err
			}
			request := &v1.UpdateApplicationRequest{Name: g.name, Spec: &v1.ApplicationSpec{}, Wait: g.wait}
			proto.Merge(request.GetSpec(), current.GetSpec())
			return request, revise(request.GetSpec())
		}),
		a.verbCommand(verb{
			kind: kinds.Application, name: subjects.Delete, short: "Delete an application, but none of its components", waits: true,
			request: func(g given) (proto.Message, error) {
				return &v1.DeleteApplicationRequest{Name: g.name, Wait: g.wait}, nil
			},
		}),
		a.componentsCommand(), a.treeCommand(),
	}
}

// specRevision puts the flags that were given into a spec.
type specRevision func(*v1.ApplicationSpec) error

func (a *app) applicationSpecCommand(name subjects.Verb, short string, request func(given, specRevision) (proto.Message, error)) *cobra.Command {
	var (
		flags applicationFlags
		cmd   *cobra.Command
		sent  given
	)
	cmd = a.verbCommand(verb{
		kind: kinds.Application, name: name, short: short, waits: true,
		request: func(g given) (proto.Message, error) {
			sent = g
			return request(g, func(spec *v1.ApplicationSpec) error { return flags.revise(spec, cmd.Flags().Changed) })
		},
		// The verdict follows the command's own event, so the reply does not have it.
		print: func(proto.Message) error {
			now, err := client.Get[*v1.Application](sent.ctx, sent.client, a.tenant, sent.name)
			if err == nil {
				_, err = fmt.Fprintf(a.out, "%s %sd, %s\n", kinds.RefOf(now), name, printable(verdictText(now.GetStatus())))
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
	core, parent             string
	components, match, kinds []string
}

func (f *applicationFlags) bind(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.core, "core", "", "an executable that has to be running")
	cmd.Flags().StringSliceVarP(&f.components, "component", "c", nil, "components, as KIND/NAME")
	cmd.Flags().StringSliceVar(&f.match, "match", nil, "also all objects that have these labels, as key=value")
	cmd.Flags().StringSliceVar(&f.kinds, "match-kind", nil, "of those, only these kinds")
	cmd.Flags().StringVar(&f.parent, "parent", "", "an application that has to list this one")
}

func (f *applicationFlags) revise(spec *v1.ApplicationSpec, changed func(flag string) bool) error {
	if changed("core") {
		spec.Core = f.core
	}
	if changed("parent") {
		spec.Parent = f.parent
	}
	if changed("component") {
		spec.Components = nil
	}
	for _, text := range f.components {
		kind, name, found := strings.Cut(text, "/")
		if !found {
			return exitError{exitUsage, fmt.Errorf("--component takes KIND/NAME, such as executable/web, not %s", apierr.Quote(text))}
		}
		spec.Components = append(spec.Components, &v1.ComponentReference{Kind: kind, Name: name})
	}
	selector := &v1.ComponentSelector{MatchLabels: spec.GetSelector().GetMatchLabels(), Kinds: spec.GetSelector().GetKinds()}
	if changed("match") {
		selector.MatchLabels = map[string]string{}
	}
	for _, text := range f.match {
		key, value, found := strings.Cut(text, "=")
		if !found {
			return exitError{exitUsage, fmt.Errorf("--match takes key=value, not %s", apierr.Quote(text))}
		}
		selector.MatchLabels[key] = value
	}
	if changed("match-kind") {
		selector.Kinds = f.kinds
	}
	if spec.Selector = selector; len(selector.GetMatchLabels())+len(f.kinds) == 0 {
		spec.Selector = nil
	}
	return nil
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

func verdictText(status *v1.ApplicationStatus) string {
	if status.GetMessage() == "" {
		return status.GetState().String()
	}
	return status.GetState().String() + ": " + status.GetMessage()
}

func (a *app) componentsCommand() *cobra.Command {
	var request v1.ComponentsRequest
	cmd := &cobra.Command{
		Use: "components NAME", Short: "List an application's components, each with its verdict", Args: oneName,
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
	cmd.Flags().StringVar(&request.State, "state", "", "only those with this verdict: READY, PROGRESSING or FAILED")
	return cmd
}

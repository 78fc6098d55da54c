package cli

import (
	"context"
	"errors"
	"fmt"
	"math"

	"github.com/spf13/cobra"

	"github.com/roost/roost/commands/client"
	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
)

// treeLimit is how many components in each state a tree shows for one application, unless all are asked for.
const treeLimit = 20

func (a *app) treeCommand() *cobra.Command {
	var all bool
	cmd := &cobra.Command{
		Use: "tree NAME", Short: "Show an application and all below it, with the cause of whatever is not ready", Args: oneName,
		RunE: a.connected(func(ctx context.Context, c *client.Client, args []string) error {
			if a.format != formatTable {
				return exitError{exitUsage, errors.New("a tree is only text; `roost application components` has JSON and YAML")}
			}
			root, err := client.Get[*v1.Application](ctx, c, a.tenant, args[0])
			if err != nil {
				return err
			}
			t, status := tree{client: c, tenant: a.tenant, share: treeLimit, shown: map[string]bool{}}, root.GetStatus()
			if all {
				t.share = math.MaxInt
			}
			t.add("", &v1.Component{
				Kind: string(kinds.Application), Name: args[0], State: status.GetState(), Reason: status.GetReason(), Message: status.GetMessage(), Stale: status.GetStale(),
			})
			if err := t.addChildren(ctx, root, ""); err != nil {
				return err
			}
			return a.printTable(t.rows)
		}),
	}
	cmd.Flags().BoolVar(&all, "all", false, fmt.Sprintf("show every component, and not just %d in each state", treeLimit))
	return cmd
}

type tree struct {
	client *client.Client
	tenant string
	share  int
	// shown has the applications whose components are in the tree already, under another parent.
	shown map[string]bool
	rows  [][]cell
}

// treeNode is a component, or a note in the place of several.
type treeNode struct {
	label     string
	component *v1.Component
}

func (t *tree) add(lead string, c *v1.Component) {
	state := c.GetState().String()
	if c.GetStale() {
		state += " (stale)"
	}
	if c.GetName() != "" {
		lead += c.GetKind() + "/" + c.GetName()
	}
	t.rows = append(t.rows, []cell{{"NAME", lead}, {"STATE", state}, {"REASON", c.GetReason()}, {"MESSAGE", c.GetMessage()}})
}

func (t *tree) addChildren(ctx context.Context, parent *v1.Application, indent string) error {
	t.shown[parent.GetMetadata().GetName()] = true
	twigs, err := t.childrenOf(ctx, parent)
	if err != nil {
		return err
	}
	for i, twig := range twigs {
		fork, stem := "├─ ", "│  "
		if i == len(twigs)-1 {
			fork, stem = "└─ ", "   "
		}
		c := twig.component
		if t.add(indent+fork+twig.label, c); c.GetKind() != string(kinds.Application) || t.shown[c.GetName()] {
			continue
		}
		child, err := client.Get[*v1.Application](ctx, t.client, t.tenant, c.GetName())
		if err == nil {
			err = t.addChildren(ctx, child, indent+stem)
		}
		if err != nil && apierr.Code(err) != v1.Error_NOT_FOUND {
			return err
		}
	}
	return nil
}

// childrenOf has the core first, and then the worst.
func (t *tree) childrenOf(ctx context.Context, parent *v1.Application) (twigs []treeNode, _ error) {
	status := parent.GetStatus()
	if status.GetCore() != nil {
		twigs = append(twigs, treeNode{"core ", status.GetCore()})
	}
	for _, part := range []struct {
		state v1.Application_State
		count uint32
	}{
		{v1.Application_FAILED, status.GetCounts().GetFailed()},
		{v1.Application_PROGRESSING, status.GetCounts().GetProgressing()},
		{v1.Application_READY, status.GetCounts().GetReady()},
	} {
		found, err := t.first(ctx, parent, part.state, min(t.share, int(part.count)))
		if err != nil {
			return nil, err
		}
		for _, component := range found {
			twigs = append(twigs, treeNode{component: component})
		}
		if more := int(part.count) - t.share; more > 0 {
			twigs = append(twigs, treeNode{fmt.Sprintf("and %d more", more), &v1.Component{State: part.state}})
		}
	}
	return twigs, nil
}

func (t *tree) first(ctx context.Context, parent *v1.Application, state v1.Application_State, count int) (found []*v1.Component, _ error) {
	if count == 0 {
		return nil, nil
	}
	request := &v1.ComponentsRequest{Name: parent.GetMetadata().GetName(), State: state.String(), PageSize: int32(count)}
	for page, err := range t.client.Components(ctx, t.tenant, request) {
		if found = append(found, page.Items...); err != nil || len(found) >= count {
			return found[:min(count, len(found))], err
		}
	}
	return found, nil
}

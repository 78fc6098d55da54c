package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/roost/roost/commands/client"
	v1 "github.com/roost/roost/proto/roost/v1"
)

const maxRecentEvents = 1000

func (a *app) eventsCommand() *cobra.Command {
	var (
		filter             changeFilter
		follow, allTenants bool
		count              uint32
	)
	cmd := &cobra.Command{
		Use: "events [KIND[/NAME]]", Short: "Show the recent events of a tenant, a kind or an object, and follow new ones", Args: cobra.MaximumNArgs(2),
		Example: "  roost events -f\n  roost events actor/a1 -n 50",
	}
	cmd.Flags().BoolVarP(&follow, "follow", "f", false, "go on with new events until Ctrl-C")
	cmd.Flags().BoolVarP(&allTenants, "all-tenants", "A", false, "of all tenants, and of tenants, workers and other global kinds")
	cmd.Flags().Uint32VarP(&count, "tail", "n", 20, "how many past events to show")
	cmd.PreRunE = func(_ *cobra.Command, args []string) (err error) {
		if count > maxRecentEvents {
			return fmt.Errorf("--tail is at most %d; `roost KIND history NAME` has all events of an object", maxRecentEvents)
		}
		filter, err = a.eventFilter(args, allTenants)
		return err
	}
	cmd.RunE = a.connected(func(ctx context.Context, c *client.Client, _ []string) error {
		recent, err := recentEvents(ctx, c, filter, count, follow)
		if err != nil {
			return err
		}
		if len(recent.Items) == 0 && !follow {
			a.notice("No recent events.")
		}
		shown := &table{to: a.out}
		if err := a.printEvents(shown, recent.Items...); err != nil || !follow {
			return err
		}
		return followUntilStopped(ctx, c, filter, recent.Position, func(change *v1.Change) error { return a.printEvents(shown, change) })
	})
	return cmd
}

func (a *app) eventFilter(args []string, allTenants bool) (filter changeFilter, err error) {
	if len(args) > 1 || len(args) == 1 && strings.Contains(args[0], "/") {
		refs, err := a.targets("", args)
		if err == nil && (len(refs) > 1 || allTenants) {
			err = errors.New("name one object of one tenant, or only its kind")
		}
		if err != nil {
			return filter, err
		}
		return refs[0], nil
	}
	if len(args) == 1 {
		filter.Kind, err = parseKind(args[0])
	}
	if !allTenants {
		filter.Tenant = a.tenantFor(filter.Kind)
	}
	return filter, err
}

// recentEvents reads one object's from its history, which reaches further back than the window of changes.
func recentEvents(ctx context.Context, c *client.Client, filter changeFilter, count uint32, mayCome bool) (client.Page[*v1.Change], error) {
	if filter.Name != "" && count > 0 {
		if page, err := recentHistory(ctx, c, filter, count); !mayCome || !isNotFound(err) {
			return page, err
		}
	}
	return recentChanges(ctx, c, filter, int(count))
}

func (a *app) printEvents(shown *table, changes ...*v1.Change) error {
	var rows [][]cell
	for _, change := range changes {
		if a.format == formatTable {
			rows = append(rows, []cell{
				{"POSITION", fmt.Sprint(change.GetPosition())}, {"TIME", timeOf(change)}, {"TENANT", change.GetTenant()},
				{"OBJECT", change.GetKind() + "/" + change.GetName()}, {"EVENT", change.GetType()}, {"BY", change.GetPrincipal()}, {"DETAILS", shortDetails(change)},
			})
		} else if err := a.printNext(change); err != nil {
			return err
		}
	}
	return shown.print(rows...)
}

// shortDetails is the start of an event's payload.
func shortDetails(change *v1.Change) string {
	const most = 160
	text := details(change)
	if len(text) > most {
		return strings.ToValidUTF8(text[:most], "") + "…"
	}
	return text
}

// followUntilStopped passes each change to see, and treats Ctrl-C as a normal end.
func followUntilStopped(ctx context.Context, c *client.Client, filter changeFilter, after uint64, see func(*v1.Change) error) error {
	for change, err := range followChanges(ctx, c, filter, after) {
		if err == nil {
			err = see(change)
		}
		if err != nil && ctx.Err() == nil {
			return err
		}
	}
	return nil
}

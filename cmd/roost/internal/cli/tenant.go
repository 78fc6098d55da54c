package cli

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/fieldmaskpb"

	"github.com/roost/roost/commands/client"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/subjects"
)

func (a *app) tenantCommands() []*cobra.Command {
	const kind = kinds.Tenant
	var (
		created, updated tenantFlags
		cascade, abandon bool
	)
	create := a.verbCommand(verb{kind: kind, name: subjects.Create, short: "Create a tenant", waits: true, request: created.createRequest})
	created.bind(create)
	update := a.verbCommand(verb{kind: kind, name: subjects.Update, short: "Change what the given flags name", waits: true, request: updated.updateRequest})
	updated.bind(update)
	updated.requireOne()
	remove := a.verbCommand(verb{kind: kind, name: subjects.Delete, short: "Delete a tenant and its database", waits: true, request: func(g verbInput) (proto.Message, error) {
		return &v1.DeleteTenantRequest{Name: g.name, Wait: g.wait, Cascade: cascade, Abandon: abandon}, nil
	}})
	remove.Flags().BoolVar(&cascade, "cascade", false, "delete all that it holds too")
	remove.Flags().BoolVar(&abandon, "abandon", false, "leave its database, and do not call its provisioner")
	return []*cobra.Command{
		create, update, remove,
		a.pauseTenantCommand(subjects.Pause, "Suspend a tenant's actors, and keep them so"), a.pauseTenantCommand(subjects.Resume, "End a tenant's pause"),
	}
}

func (a *app) pauseTenantCommand(name subjects.Verb, short string) *cobra.Command {
	return a.verbCommand(verb{kind: kinds.Tenant, name: name, short: short, waits: true, send: func(ctx context.Context, g verbInput, options ...client.Option) (proto.Message, error) {
		return g.client.UpdateTenant(ctx, &v1.UpdateTenantRequest{
			Name: g.name, Spec: &v1.TenantSpec{Pause: name == subjects.Pause}, UpdateMask: &fieldmaskpb.FieldMask{Paths: []string{"spec.pause"}}, Wait: g.wait,
		}, options...)
	}})
}

func tenantCells(tenant *v1.Tenant) []cell {
	wanted, usage, quotas := tenant.GetStatus().GetWanted(), tenant.GetStatus().GetUsage(), tenant.GetSpec().GetQuotas()
	var units []string
	for _, unit := range tenant.GetStatus().GetApplied().GetStorageUnits() {
		units = append(units, fmt.Sprint(unit.GetUnitKind(), "=", unit.GetCount()))
	}
	within := func(used uint64, limit uint32) string { return strings.TrimSuffix(fmt.Sprint(used, "/", limit), "/0") }
	return []cell{
		{"KIND", wanted.GetKind().String()}, {"PROVISIONER", wanted.GetProvisioner()}, {"UNITS", strings.Join(units, ",")}, {"HOST", wanted.GetHost()},
		{"ACTORS", within(usage.GetActors(), quotas.GetActors())}, {"AWAKE", within(usage.GetAwakeActors(), quotas.GetAwakeActors())},
	}
}

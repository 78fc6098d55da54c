package cli

import (
	"fmt"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/proto"

	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/subjects"
)

func (a *app) tenantCommands() []*cobra.Command {
	return []*cobra.Command{
		a.verbCommand(verb{kind: kinds.Tenant, name: subjects.Create, short: "Create a tenant", waits: true, request: func(g given) (proto.Message, error) {
			return &v1.CreateTenantRequest{Metadata: g.metadata, Wait: g.wait}, nil
		}}),
		a.verbCommand(verb{kind: kinds.Tenant, name: subjects.Delete, short: "Delete a tenant that holds nothing", waits: true, request: func(g given) (proto.Message, error) {
			return &v1.DeleteTenantRequest{Name: g.name, Wait: g.wait}, nil
		}}),
	}
}

func (a *app) operationCommands() []*cobra.Command { return nil }

func tenantCells(*v1.Tenant) []cell { return nil }

func operationCells(operation *v1.Operation) []cell {
	return []cell{{"ACTION", operation.GetSpec().GetAction().String()}, {"TENANT", operation.GetSpec().GetTenant()}, {"ATTEMPTS", fmt.Sprint(operation.GetStatus().GetAttempts())}}
}

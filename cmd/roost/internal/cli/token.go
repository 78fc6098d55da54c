package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/proto"

	"github.com/roost/roost/commands/client"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/subjects"
)

func (a *app) tokenCommands() []*cobra.Command {
	revoke := a.verbCommand(verb{kind: kinds.Token, name: subjects.Revoke, short: "Delete a token, and end its connections", request: func(g verbInput) (proto.Message, error) {
		return &v1.RevokeTokenRequest{Name: g.name}, nil
	}})
	revoke.Aliases = []string{"delete", "rm"}
	return []*cobra.Command{a.createTokenCommand(), revoke}
}

func (a *app) createTokenCommand() *cobra.Command {
	var (
		read, write                     bool
		actors, pools, workers, tenants []string
		ttl                             time.Duration
		labels                          map[string]string
	)
	cmd := &cobra.Command{
		Use:   "create NAME (--read | --write | --call ACTORS | --lease POOLS | --worker WORKERS [--tenants TENANTS])",
		Short: "Make a token, and print it",
		Long: `Make a token, and print it and nothing else, whatever --output says.

The server gets only its hash, so it cannot be shown again. All scopes but --worker are for the tenant in -t.`,
		Example: `  ROOST_TOKEN=$(roost -t acme token create acme-ci --write --ttl 720h) roost -t acme actor list`,
		Args:    oneName,
	}
	flags := cmd.Flags()
	flags.BoolVar(&read, "read", false, "it may read all that the tenant holds")
	flags.BoolVar(&write, "write", false, "it may also change that, call actors and take leases")
	flags.StringSliceVar(&actors, "call", nil, "it may only send requests to these actors")
	flags.StringSliceVar(&pools, "lease", nil, "it may only lease from these pools")
	flags.StringSliceVar(&workers, "worker", nil, "it may only run as these workers")
	flags.StringSliceVar(&tenants, "tenants", nil, "with --worker: its workers get the work of only these tenants (default: of all)")
	flags.DurationVar(&ttl, "ttl", 0, "how long it is valid (default: until it is revoked)")
	flags.StringToStringVarP(&labels, "label", "l", nil, "labels, as key=value")
	cmd.MarkFlagsOneRequired("read", "write", "call", "lease", "worker")
	cmd.MarkFlagsMutuallyExclusive("read", "write", "call", "lease", "worker")
	cmd.RunE = a.connected(func(ctx context.Context, c *client.Client, args []string) error {
		if flags.Changed("tenants") && len(tenants) == 0 {
			return errors.New("--tenants names no tenant; leave it out for a worker that serves all")
		}
		text, hash := client.NewToken()
		spec := &v1.TokenSpec{Tenant: a.tenant, Tenants: tenants, Hash: hash, Ttl: ifGiven(flags, "ttl", ttl)}
		switch {
		case read:
			spec.Scope = v1.TokenSpec_READ
		case write:
			spec.Scope = v1.TokenSpec_WRITE
		case flags.Changed("call"):
			spec.Scope, spec.Names = v1.TokenSpec_CALL, actors
		case flags.Changed("lease"):
			spec.Scope, spec.Names = v1.TokenSpec_LEASE, pools
		case flags.Changed("worker"):
			spec.Scope, spec.Names, spec.Tenant = v1.TokenSpec_WORKER, workers, ""
		}
		reply, err := c.CreateToken(ctx, &v1.CreateTokenRequest{Metadata: &v1.Metadata{Name: args[0], Labels: labels}, Spec: spec})
		if err != nil {
			return err
		}
		a.notice("%s created; it cannot be shown again", kinds.RefOf(reply.GetToken()))
		_, err = fmt.Fprintln(a.out, text)
		return err
	})
	return cmd
}

func tokenCells(token *v1.Token) []cell {
	spec, expires := token.GetSpec(), "never"
	if at := token.GetStatus().GetExpireTime(); at != nil {
		expires = at.AsTime().Local().Format(time.DateTime)
	}
	return []cell{{"SCOPE", spec.GetScope().String()}, {"TENANT", cmp.Or(spec.GetTenant(), strings.Join(spec.GetTenants(), ","))}, {"NAMES", strings.Join(spec.GetNames(), ",")}, {"EXPIRES", expires}}
}

package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/proto"

	"github.com/roost/roost/commands/client"
	"github.com/roost/roost/proto/codec"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/subjects"
)

var shortNames = map[kinds.Kind][]string{kinds.Executable: {"exe"}, kinds.ReplicaSet: {"exers"}, kinds.Application: {"app"}}

// kindCommand has the verbs that every kind has, and the kind's own.
func (a *app) kindCommand(kind kinds.Kind) *cobra.Command {
	cmd := group(string(kind), "Work with "+kind.Plural())
	cmd.Aliases = append([]string{kind.Plural()}, shortNames[kind]...)
	cmd.AddCommand(a.watchable(a.getCommand(kind), kind), a.watchable(a.listCommand(kind), kind), a.historyCommand(kind), a.watchCommand(kind), a.describeCommand(kind))
	if kind != kinds.Operation { // which has its own
		cmd.AddCommand(a.waitCommand(kind))
	}
	cmd.AddCommand(a.ownCommands(kind)...)
	return cmd
}

func (a *app) getCommand(kind kinds.Kind) *cobra.Command {
	var at momentFlag
	return at.bind(&cobra.Command{
		Use: "get NAME", Aliases: []string{"info"}, Short: "Show one " + string(kind), Args: oneName,
		RunE: a.connected(func(ctx context.Context, c *client.Client, args []string) error {
			object := kind.New()
			if err := c.Query(ctx, a.tenantFor(kind), kind, subjects.Get, &v1.GetRequest{Name: args[0], At: at.String()}, object); err != nil {
				return err
			}
			if a.format == formatTable {
				return a.printObjects(kind, []kinds.Object{object}, false)
			}
			return a.printMessage(object)
		}),
	})
}

func (a *app) listCommand(kind kinds.Kind) *cobra.Command {
	var (
		request    v1.ListRequest
		allTenants bool
		pool       string
	)
	cmd := &cobra.Command{
		Use: "list", Aliases: []string{"ls"}, Short: "List " + kind.Plural(), Args: cobra.NoArgs,
		RunE: a.connected(func(ctx context.Context, c *client.Client, _ []string) error {
			tenant := a.tenantFor(kind)
			if allTenants {
				tenant = ""
			}
			all, err := gather(c.ListKind(ctx, tenant, kind, &request))
			if pool != "" {
				all.Items = slices.DeleteFunc(all.Items, func(object kinds.Object) bool {
					item, _ := object.(*v1.Item)
					return item.GetSpec().GetPool() != pool
				})
			}
			switch {
			case err != nil:
				return err
			case a.format != formatTable:
				return printList(a, kind.ListType().New().Interface(), all)
			case len(all.Items) == 0 && tenant != "":
				a.notice("No %s in tenant %q.", kind.Plural(), tenant)
				return nil
			case len(all.Items) == 0:
				a.notice("No %s.", kind.Plural())
				return nil
			}
			return a.printObjects(kind, all.Items, allTenants)
		}),
	}
	cmd.Flags().StringVarP(&request.LabelSelector, "selector", "l", "", "only those with these labels, such as team=ml,!trial")
	if kind.States() != nil {
		cmd.Flags().StringVar(&request.State, "state", "", "only those in this state")
	}
	if kind == kinds.Item {
		cmd.Flags().StringVar(&pool, "pool", "", "only those of this pool")
	}
	if !kind.Global() {
		cmd.Flags().BoolVarP(&allTenants, "all-tenants", "A", false, "list across all tenants")
	}
	return cmd
}

func (a *app) historyCommand(kind kinds.Kind) *cobra.Command {
	return &cobra.Command{
		Use: "history NAME", Short: "Show every event of one " + string(kind), Args: oneName,
		RunE: a.connected(func(ctx context.Context, c *client.Client, args []string) error {
			all, err := gather(c.History(ctx, kind.Ref(a.tenantFor(kind), args[0])))
			switch {
			case err != nil:
				return err
			case a.format != formatTable:
				return printList(a, &v1.ChangeList{}, all)
			}
			return a.printHistory(all.Items)
		}),
	}
}

// watchCommand follows one kind, or all of them if kind is empty.
func (a *app) watchCommand(kind kinds.Kind) *cobra.Command {
	var after uint64
	cmd := &cobra.Command{Use: "watch", Short: "Follow changes; of all tenants, unless -t is given", Args: cobra.NoArgs}
	if kind != "" {
		cmd.Use, cmd.Short, cmd.Args = "watch [NAME]", "Follow the changes of "+kind.Plural(), cobra.MaximumNArgs(1)
	}
	cmd.Flags().Uint64Var(&after, "after", 0, "start after this position instead of now")
	cmd.RunE = a.connected(func(ctx context.Context, c *client.Client, args []string) error {
		tenant, request := a.tenantFor(kind), &v1.ChangesRequest{Kind: string(kind)}
		if kind == "" && !cmd.Flags().Changed("tenant") {
			tenant = ""
		}
		if len(args) > 0 {
			request.Name = args[0]
		}
		if cmd.Flags().Changed("after") {
			request.After = &after
		}
		for change, err := range c.Watch(ctx, tenant, request) {
			if err == nil {
				err = a.printChange(change)
			}
			if err != nil && ctx.Err() == nil {
				return err
			}
		}
		return nil
	})
	return cmd
}

func oneName(_ *cobra.Command, args []string) error {
	switch {
	case len(args) == 0:
		return errors.New("a NAME is required")
	case len(args) > 1:
		return fmt.Errorf("one NAME is expected, but %d arguments are given", len(args))
	}
	return nil
}

// gather joins all pages into one.
func gather[T proto.Message](pages func(yield func(client.Page[T], error) bool)) (all client.Page[T], _ error) {
	for page, err := range pages {
		if err != nil {
			return all, err
		}
		all.Items, all.Position = append(all.Items, page.Items...), page.Position
	}
	return all, nil
}

func printList[T proto.Message](a *app, list proto.Message, all client.Page[T]) error {
	items := make([][]byte, len(all.Items))
	for i, item := range all.Items {
		var err error
		if items[i], err = codec.Marshal(item); err != nil {
			return err
		}
	}
	if err := proto.Unmarshal(codec.ListWire(items, "", all.Position), list); err != nil {
		return err
	}
	return a.printMessage(list)
}

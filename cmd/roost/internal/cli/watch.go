package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/proto"

	"github.com/roost/roost/commands/client"
	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/codec"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/syntax/selector"
)

func isNotFound(err error) bool { return apierr.Code(err) == v1.Error_NOT_FOUND }

// watchable gives a get or a list the flag --watch.
func (a *app) watchable(cmd *cobra.Command, kind kinds.Kind) *cobra.Command {
	flags, once := cmd.Flags(), cmd.RunE
	watch := flags.BoolP("watch", "w", false, "go on, and show an object again whenever it changes")
	given := func(name string) string {
		if flag := flags.Lookup(name); flag != nil && flag.Changed {
			return flag.Value.String()
		}
		return ""
	}
	watching := a.connected(func(ctx context.Context, c *client.Client, args []string) error {
		view := watchView{
			app: a, table: table{to: a.out}, shown: map[kinds.Ref]shownObject{}, pool: given("pool"),
			filter: kind.Ref(a.tenantFor(kind), ""), request: &v1.ListRequest{LabelSelector: given("selector"), State: given("state")},
		}
		if view.allTenants = given("all-tenants") == "true"; view.allTenants {
			view.filter.Tenant = ""
		}
		if len(args) > 0 {
			view.filter.Name = args[0]
		}
		return view.run(ctx, c)
	})
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		switch {
		case !*watch:
			return once(cmd, args)
		case given("at") != "":
			return errors.New("--watch cannot be given together with --at")
		}
		return watching(cmd, args)
	}
	return cmd
}

// watchView shows objects, and then their changes.
type watchView struct {
	app        *app
	filter     changeFilter
	request    *v1.ListRequest
	pool       string
	allTenants bool

	labels selector.Selector
	state  string
	table  table
	shown  map[kinds.Ref]shownObject
}

type shownObject struct {
	uid     string
	version uint64
	row     string
}

func (v *watchView) run(ctx context.Context, c *client.Client) error {
	first, err := v.read(ctx, c)
	if err != nil {
		return err
	}
	// Neither parse can fail, since the server has accepted the request.
	v.labels, _ = selector.Parse(v.request.GetLabelSelector())
	v.state, _ = codec.ParseWord(v.request.GetState(), v.filter.Kind.States())
	if err := v.show(slices.DeleteFunc(first.Items, func(object kinds.Object) bool { return !v.selects(object) })...); err != nil {
		return err
	}
	return followUntilStopped(ctx, c, v.filter, first.Position, v.see)
}

func (v *watchView) read(ctx context.Context, c *client.Client) (first client.Page[kinds.Object], err error) {
	if v.filter.Name == "" {
		return gather(c.ListKind(ctx, v.filter.Tenant, v.filter.Kind, v.request))
	}
	if first.Position, err = newestPosition(ctx, c, v.filter); err != nil {
		return first, err
	}
	object, err := fetch(ctx, c, v.filter)
	first.Items = append(first.Items, object)
	return first, err
}

func (v *watchView) selects(object kinds.Object) bool {
	item, _ := object.(*v1.Item)
	state, _ := v.filter.Kind.Status(object)
	return v.labels.Matches(object.GetMetadata().GetLabels()) && (v.state == "" || state == v.state) && (v.pool == "" || item.GetSpec().GetPool() == v.pool)
}

// see also shows the change by which an object leaves the selection.
func (v *watchView) see(change *v1.Change) error {
	object, ref := v.filter.Kind.New(), refOfChange(change)
	if err := proto.Unmarshal(change.GetObject(), object); err != nil {
		return err
	}
	last, known := v.shown[ref]
	selected := v.selects(object)
	if !known && !selected || last.uid == change.GetUid() && last.version >= change.GetVersion() {
		return nil
	}
	if change.GetDeleted() || !selected {
		defer delete(v.shown, ref)
	}
	switch {
	case !change.GetDeleted():
		return v.show(object)
	case v.app.format != formatTable:
		v.app.notice("%s deleted", ref)
		return nil
	}
	_, err := fmt.Fprintln(v.app.out, ref, "deleted")
	return err
}

// show prints no row that says what the object's last one did.
func (v *watchView) show(objects ...kinds.Object) error {
	var rows [][]cell
	for _, object := range objects {
		ref, row := kinds.RefOf(object), rowOf(v.filter.Kind, object, v.allTenants)
		now := shownObject{object.GetMetadata().GetUid(), object.GetMetadata().GetVersion(), fmt.Sprint(slices.DeleteFunc(slices.Clone(row), func(c cell) bool { return c.heading == "AGE" }))}
		if v.app.format != formatTable {
			if err := v.app.printNext(object); err != nil {
				return err
			}
		} else if now.row != v.shown[ref].row {
			rows = append(rows, row)
		}
		v.shown[ref] = now
	}
	return v.table.print(rows...)
}

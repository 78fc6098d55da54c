package cli

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/proto"

	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/subjects"
)

func (a *app) itemCommands() []*cobra.Command {
	const kind = kinds.Item
	var spec v1.ItemSpec
	create := a.verbCommand(verb{kind: kind, name: subjects.Create, short: "Add an item to a pool", request: func(g verbInput) (proto.Message, error) {
		return &v1.CreateItemRequest{Metadata: g.metadata, Spec: &spec}, nil
	}})
	create.Flags().StringVar(&spec.Pool, "pool", "", "the pool")
	create.Flags().StringVar(&spec.InitialPhase, "phase", "", "its first phase (default: the pool's)")
	create.Flags().Var(pairsFlag{&spec.InitialUserData}, "data", "user data, as key=value")
	create.MarkFlagsOneRequired("pool")

	var terms leaseFlags
	acquire := a.verbCommand(verb{kind: kind, name: subjects.Acquire, short: "Lease items by name, all or none", request: func(g verbInput) (proto.Message, error) {
		return &v1.AcquireItemRequest{Name: g.name, Others: g.rest, Owner: terms.owner, Phase: terms.phase, Dest: terms.dest, Ttl: ifGiven(terms.flags, "ttl", terms.ttl)}, nil
	}, print: func(reply proto.Message) error {
		leased, _ := reply.(*v1.ItemReply)
		return a.printLeases(leased.GetItems()...)
	}})
	acquire.Use, acquire.Args = "acquire NAME...", cobra.MinimumNArgs(1)
	terms.bind(acquire, 0)

	return []*cobra.Command{create, acquire, a.itemRenewCommand(), a.itemReleaseCommand(),
		a.verbCommand(verb{kind: kind, name: subjects.Delete, short: "Delete an item, once its lease has ended", waits: true, request: func(g verbInput) (proto.Message, error) {
			return &v1.DeleteItemRequest{Name: g.name, Wait: g.wait}, nil
		}}),
	}
}

// holderFlags show that a lease is the caller's.
type holderFlags struct {
	given string
	fence uint64
}

func (h *holderFlags) bind(cmd *cobra.Command) {
	cmd.Flags().StringVar(&h.given, "owner", "", "the lease's owner (default: "+localUser()+", unless --fence is given)")
	cmd.Flags().Uint64Var(&h.fence, "fence", 0, "the lease's fence, which tells it from a later one of the same owner")
}

func (h *holderFlags) owner() string {
	if h.fence != 0 {
		return h.given
	}
	return cmp.Or(h.given, localUser())
}

func (a *app) itemRenewCommand() *cobra.Command {
	var (
		holder holderFlags
		data   map[string]string
		ttl    time.Duration
		cmd    *cobra.Command
	)
	cmd = a.verbCommand(verb{kind: kinds.Item, name: subjects.Renew, short: "Send a lease's heartbeat", request: func(g verbInput) (proto.Message, error) {
		return &v1.RenewItemRequest{Name: g.name, Owner: holder.owner(), Fence: holder.fence, UserData: data, Ttl: ifGiven(cmd.Flags(), "ttl", ttl)}, nil
	}})
	holder.bind(cmd)
	cmd.Flags().Var(pairsFlag{&data}, "data", "user data to set, as key=value; an empty value deletes its key")
	cmd.Flags().DurationVar(&ttl, "ttl", 0, "a new time to live")
	return cmd
}

func (a *app) itemReleaseCommand() *cobra.Command {
	var (
		holder  holderFlags
		request v1.ReleaseItemRequest
	)
	cmd := a.verbCommand(verb{kind: kinds.Item, name: subjects.Release, short: "End a lease", request: func(g verbInput) (proto.Message, error) {
		request.Name, request.Owner, request.Fence = g.name, holder.owner(), holder.fence
		return &request, nil
	}, print: func(message proto.Message) error {
		reply, _ := message.(*v1.ItemReply)
		_, err := fmt.Fprintln(a.out, kinds.RefOf(reply.GetItem()), "released as", printable(reply.GetItem().GetStatus().GetPhase()))
		return err
	}})
	holder.bind(cmd)
	cmd.Flags().StringVar(&request.Dest, "dest", "", "the phase to leave it in (default: the pool's)")
	cmd.Flags().BoolVar(&request.Force, "force", false, "end the lease whoever holds it")
	return cmd
}

// pairsFlag takes one key=value each time, so that a value may hold commas and quotes.
type pairsFlag struct {
	pairs *map[string]string
}

func (pairsFlag) String() string { return "" }
func (pairsFlag) Type() string   { return "key=value" }

func (f pairsFlag) Set(text string) error {
	key, value, found := strings.Cut(text, "=")
	if !found {
		return errors.New("must be key=value")
	}
	if *f.pairs == nil {
		*f.pairs = map[string]string{}
	}
	(*f.pairs)[key] = value
	return nil
}

func itemCells(item *v1.Item) []cell {
	status := item.GetStatus()
	return []cell{
		{"POOL", item.GetSpec().GetPool()}, {"PHASE", apierr.Clip(status.GetPhase())}, {"OWNER", apierr.Clip(status.GetOwner())},
		{"TOUCHED", age(time.Since(status.GetTouchTime().AsTime()))},
	}
}

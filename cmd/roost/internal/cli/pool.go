package cli

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/roost/roost/commands/boskos"
	"github.com/roost/roost/commands/boskos/boskosfile"
	"github.com/roost/roost/commands/client"
	"github.com/roost/roost/proto/codec"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/subjects"
)

func (a *app) poolCommands() []*cobra.Command {
	const kind = kinds.Pool
	return []*cobra.Command{
		a.poolCreateCommand(), a.poolAcquireCommand(), a.poolRunCommand(), a.poolResetCommand(), a.poolExportCommand(),
		a.verbCommand(verb{kind: kind, name: subjects.Delete, short: "Delete a pool and its items, each once its lease has ended", waits: true, request: func(g verbInput) (proto.Message, error) {
			return &v1.DeletePoolRequest{Name: g.name, Wait: g.wait}, nil
		}}),
	}
}

// poolFlags describe a new pool.
type poolFlags struct {
	spec          v1.PoolSpec
	janitor       programFlags
	items         []string
	tag           string
	warm          uint32
	lifespan, ttl time.Duration
}

func (a *app) poolCreateCommand() *cobra.Command {
	var f poolFlags
	cmd := a.verbCommand(verb{kind: kinds.Pool, name: subjects.Create, short: "Create a pool; a program after -- is its janitor", send: func(ctx context.Context, g verbInput, options ...client.Option) (proto.Message, error) {
		return a.createPool(ctx, g, &f, options)
	}})
	cmd.Use = "create NAME [flags] [-- JANITOR [ARGS...]]"
	cmd.Example = `  roost pool create gpus --items gpu-0,gpu-1
  roost pool create projects --items p1,p2 -- ./wipe.sh '{{.Annotations.item}}'
  roost pool create browsers --from-tag logged-in --warm 4 --max-count 16`
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		if dash := cmd.ArgsLenAtDash(); dash >= 0 {
			args = args[:dash]
		}
		return oneName(cmd, args)
	}
	flags := cmd.Flags()
	flags.StringSliceVar(&f.items, "items", nil, "names of items to create in it")
	flags.StringVar(&f.spec.InitialPhase, "initial-phase", "", "the phase of new items (default free)")
	flags.Uint32Var(&f.spec.MinCount, "min-count", 0, "items that it makes itself, at least")
	flags.Uint32Var(&f.spec.MaxCount, "max-count", 0, "and at most, as callers wait")
	flags.DurationVar(&f.lifespan, "lifespan", 0, "how long after its last release such an item is removed")
	flags.DurationVar(&f.ttl, "lease-ttl", 0, "the time to live of a lease that names none (default 30m)")
	flags.StringVar(&f.tag, "from-tag", "", "make each item a running clone of this tag, as NAME or TENANT/NAME")
	flags.Uint32Var(&f.warm, "warm", 1, "how many clones to keep ready")
	f.janitor.startsHere = true
	f.janitor.bind(cmd)
	return cmd
}

func (a *app) createPool(ctx context.Context, g verbInput, f *poolFlags, options []client.Option) (proto.Message, error) {
	spec, flags := &f.spec, f.janitor.flags
	spec.Lifespan, spec.LeaseTtl = ifGiven(flags, "lifespan", f.lifespan), ifGiven(flags, "lease-ttl", f.ttl)
	if f.tag != "" || flags.Changed("warm") {
		spec.Actors = &v1.PoolActors{Tag: tagReference(f.tag), Warm: f.warm}
	}
	if len(g.rest) > 0 {
		program, err := a.specOf(&f.janitor, g.rest)
		if err != nil {
			return nil, err
		}
		spec.Janitor = &v1.ChoreSpec{Executable: program}
	}
	for _, name := range f.items {
		if err := kinds.Item.CheckName(name); err != nil {
			return nil, fmt.Errorf("--items: the name %w", err)
		}
	}
	first := f.items[:min(len(f.items), v1.MaxItemsPerCreate)]
	reply, err := g.client.CreatePool(ctx, a.tenant, &v1.CreatePoolRequest{Metadata: g.metadata, Spec: spec, Items: first}, options...)
	for i := len(first); i < len(f.items) && err == nil; i++ {
		// The id follows from the pool, so that a rerun under --command-id repeats these too.
		id := client.WithCommandID(fmt.Sprint(reply.GetPool().GetMetadata().GetUid(), "/", i))
		if _, err = g.client.CreateItem(ctx, a.tenant, &v1.CreateItemRequest{Metadata: &v1.Metadata{Name: f.items[i]}, Spec: &v1.ItemSpec{Pool: g.name}}, id); err != nil {
			err = fmt.Errorf("the pool is created, with the items before %q: %w", f.items[i], err)
		}
	}
	return reply, err
}

// leaseFlags are the terms of a new lease.
type leaseFlags struct {
	flags              *pflag.FlagSet
	owner, phase, dest string
	ttl                time.Duration
}

func (l *leaseFlags) bind(cmd *cobra.Command, ttl time.Duration) {
	l.flags = cmd.Flags()
	l.flags.StringVar(&l.owner, "owner", localUser(), "who holds the lease")
	l.flags.StringVar(&l.phase, "phase", v1.PhaseFree, "the phase to take an item from")
	l.flags.StringVar(&l.dest, "dest", v1.PhaseBusy, "the phase to put it in")
	l.flags.DurationVar(&l.ttl, "ttl", ttl, "how long the lease lasts without a renewal")
	if ttl == 0 {
		l.flags.Lookup("ttl").Usage += " (default: the pool's)"
	}
}

func localUser() string {
	host, _ := os.Hostname() // then the name goes without
	return strings.TrimSuffix(cmp.Or(os.Getenv("USER"), "user-"+strconv.Itoa(os.Getuid()))+"@"+host, "@")
}

func (l *leaseFlags) request(pool string, wait time.Duration) *v1.AcquirePoolRequest {
	return &v1.AcquirePoolRequest{Name: pool, Owner: l.owner, Phase: l.phase, Dest: l.dest, Ttl: ifGiven(l.flags, "ttl", l.ttl), Wait: durationpb.New(wait)}
}

func (a *app) poolAcquireCommand() *cobra.Command {
	var terms leaseFlags
	cmd := a.verbCommand(verb{kind: kinds.Pool, name: subjects.Acquire, short: "Lease an item, in turn with the others who wait", waits: true, send: func(ctx context.Context, g verbInput, options ...client.Option) (proto.Message, error) {
		return g.client.Acquire(ctx, a.tenant, terms.request(g.name, g.wait.AsDuration()), options...)
	}, print: func(reply proto.Message) error {
		leased, _ := reply.(*v1.PoolReply)
		return a.printLeases(leased.GetItem())
	}})
	cmd.Flags().Lookup("wait").Usage = "how long to wait for an item"
	terms.bind(cmd, 0)
	return cmd
}

func (a *app) printLeases(items ...*v1.Item) error {
	var rows [][]cell
	for _, item := range items {
		status := item.GetStatus()
		row := []cell{{"ITEM", item.GetMetadata().GetName()}, {"OWNER", status.GetOwner()}, {"FENCE", fmt.Sprint(status.GetFence())}, {"TTL", status.GetTtl().AsDuration().String()}}
		rows = append(rows, append(row, cell{"ADDRESS", status.GetAddress()}))
	}
	return a.printTable(rows)
}

func (a *app) poolResetCommand() *cobra.Command {
	var (
		request v1.ResetPoolRequest
		expire  time.Duration
	)
	cmd := a.verbCommand(verb{kind: kinds.Pool, name: subjects.Reset, short: "End the leases that have not been renewed for a time", request: func(g verbInput) (proto.Message, error) {
		request.Name, request.Expire = g.name, durationpb.New(expire)
		return &request, nil
	}, print: func(message proto.Message) error {
		reply, _ := message.(*v1.PoolReply)
		var rows [][]cell
		for _, name := range slices.Sorted(maps.Keys(reply.GetReaped())) {
			rows = append(rows, []cell{{"ITEM", name}, {"FORMER OWNER", reply.GetReaped()[name]}})
		}
		if len(rows) == 0 {
			a.notice("No lease is that old.")
		} else if reply.GetMore() {
			a.notice("There may be more; run it again.")
		}
		return a.printTable(rows)
	}})
	cmd.Flags().DurationVar(&expire, "expire", 0, "that time; 0 ends them all")
	cmd.Flags().StringVar(&request.Phase, "phase", v1.PhaseBusy, "only the leases in this phase")
	cmd.Flags().StringVar(&request.Dest, "dest", "", "the phase to leave the items in (default: the pool's)")
	cmd.MarkFlagsOneRequired("expire")
	return cmd
}

func (a *app) poolExportCommand() *cobra.Command {
	var format string
	cmd := &cobra.Command{Use: "export", Short: "Print the items of the Boskos config's pools, for going back to Boskos", Args: cobra.NoArgs}
	cmd.Flags().StringVar(&format, "format", string(boskosfile.Kubernetes), "kubernetes, for kubectl apply, or storage, for --storage")
	cmd.PreRunE = func(*cobra.Command, []string) (err error) {
		if format, err = codec.ParseWord(format, []string{string(boskosfile.Kubernetes), string(boskosfile.Storage)}); err != nil {
			return fmt.Errorf("--format %w", err)
		}
		return nil
	}
	cmd.RunE = a.connected(func(ctx context.Context, c *client.Client, _ []string) error {
		pools, err := gather(client.List[*v1.Pool](ctx, c, a.tenant, nil))
		if err != nil {
			return err
		}
		configured := map[string]bool{}
		for _, pool := range pools.Items {
			if pool.GetStatus().GetConfigured() {
				configured[pool.GetMetadata().GetName()] = true
			}
		}
		if len(configured) == 0 {
			return fmt.Errorf("tenant %q has no pool of a Boskos config; name the server's --boskos-tenant with -t", a.tenant)
		}
		items, err := gather(client.List[*v1.Item](ctx, c, a.tenant, nil))
		if err != nil {
			return err
		}
		var resources []boskos.Resource
		for _, item := range items.Items {
			if configured[item.GetSpec().GetPool()] {
				resources = append(resources, boskos.ResourceOf(item))
			}
		}
		return boskosfile.WriteState(a.out, boskosfile.Format(format), resources)
	})
	return cmd
}

// poolCells adds up the phases with long names, which are mostly those of parts that are kept for an item.
func poolCells(pool *v1.Pool) []cell {
	const maxShown, maxName = 7, 20
	var (
		phases       = pool.GetStatus().GetPhases()
		total, other uint32
		parts        []string
	)
	for _, phase := range slices.SortedFunc(maps.Keys(phases), func(a, b string) int { return cmp.Or(cmp.Compare(phases[b], phases[a]), cmp.Compare(a, b)) }) {
		if total += phases[phase]; len(phase) > maxName || len(parts) == maxShown {
			other += phases[phase]
		} else {
			parts = append(parts, fmt.Sprint(phase, "=", phases[phase]))
		}
	}
	if other > 0 {
		parts = append(parts, fmt.Sprint("other=", other))
	}
	return []cell{{"ITEMS", fmt.Sprint(total)}, {"LEASED", fmt.Sprint(pool.GetStatus().GetLeased())}, {"PHASES", strings.Join(parts, ",")}}
}

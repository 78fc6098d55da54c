// Command bench measures the real binary beside bare baselines, in one run, so
// that its results are ratios. It fails if a request does, never for a figure.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"os/signal"
	"path/filepath"
	"runtime"
	"slices"
	"syscall"
	"time"

	flag "github.com/spf13/pflag"

	"github.com/roost/roost/commands/client"
	"github.com/roost/roost/test/internal/harness"
)

type options struct {
	rounds, wakes, programs, tenants int
	duration, idle                   time.Duration
	parts                            []string
	clients                          []int
	keys                             int
	leases                           leaseOptions
	components                       int
	consoleActors                    []int
	soak                             time.Duration
	// scratch holds the binaries and the data directories.
	scratch        string
	profiles, plot string
	scores         *scoreboard
}

func main() {
	o := options{scores: new(scoreboard)}
	flag.IntVar(&o.rounds, "rounds", 5, "rounds of each load; the median counts")
	flag.DurationVar(&o.duration, "duration", 2*time.Second, "length of a round")
	flag.IntSliceVar(&o.clients, "clients", []int{1, 64, 256}, "numbers of concurrent clients")
	flag.IntVar(&o.keys, "keys", 100_000, "objects that Roost and etcd hold before they are compared, no fewer than clients")
	flag.IntVar(&o.wakes, "wakes", 200, "wakes, and starts of an executable, to time")
	flag.IntVar(&o.programs, "programs", 1000, "executables to keep running")
	flag.IntVar(&o.tenants, "tenants", 10_000, "tenants to create")
	flag.IntVar(&o.components, "components", 10_000, "components of the large application")
	flag.DurationVar(&o.idle, "idle", 10*time.Second, "how long to watch an idle server")
	flag.StringSliceVar(&o.parts, "parts", nil, "what to measure (default: all)")
	flag.IntSliceVar(&o.leases.items, "items", []int{100, 100_000}, "sizes of the pools to lease from, each 64 or more")
	flag.IntSliceVar(&o.consoleActors, "console-actors", []int{100, 100_000}, "the two numbers of actors with which the console's queries are timed, each 100 or more")
	flag.StringVar(&o.leases.url, "boskos-url", "", "any other Boskos server to lease from as well")
	flag.StringVar(&o.leases.itemType, "boskos-type", benchType, "its type with 64 or more free resources")
	flag.StringVar(&o.profiles, "profiles", "", "a directory for CPU profiles of the server under each load beside etcd")
	flag.StringVar(&o.plot, "plot", "", "an SVG file to draw the ratios and their goals in")
	flag.DurationVar(&o.soak, "soak", 0, "how long the part soak lasts (default: it is left out)")
	dir := flag.String("dir", "", "a directory on the disk to measure (default: the temporary one)")
	bareAddr := flag.String("serve-bare", "", "be the baseline server on this address")
	proxyTo := flag.String("proxy-to", "", "as the baseline server, be a reverse proxy for this address")
	flag.Parse()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGPIPE)
	var err error
	if *proxyTo != "" {
		err = serveProxy(ctx, *bareAddr, *proxyTo)
	} else if *bareAddr != "" {
		err = serveBare(ctx, *bareAddr, *dir)
	} else if o.scratch, err = os.MkdirTemp(*dir, "roost-bench"); err == nil {
		err = errors.Join(o.run(ctx), os.RemoveAll(o.scratch))
	}
	if stop(); err != nil {
		log.Fatal(err)
	}
}

func (o options) run(ctx context.Context) error {
	for _, name := range o.parts {
		if !slices.ContainsFunc(o.allParts(), func(p namedPart) bool { return p.name == name }) {
			return fmt.Errorf("there is no part %q", name)
		}
	}
	for name, pkg := range map[string]string{"roost": "cmd/roost", "counter": "docs/examples/counter", "bare": "test/bench"} {
		if err := harness.Build(ctx, pkg, o.path(name), false); err != nil {
			return err
		}
	}
	fmt.Printf("%s/%s, %d cores, %s\n\n", runtime.GOOS, runtime.GOARCH, runtime.NumCPU(), runtime.Version())
	for _, p := range o.allParts() {
		if len(o.parts) > 0 && !slices.Contains(o.parts, p.name) {
			continue
		}
		if err := p.run(ctx); err != nil {
			return fmt.Errorf("%s: %w", p.name, err)
		}
	}
	if o.scores.print(); o.plot != "" {
		return o.scores.plot(o.plot)
	}
	return nil
}

type namedPart struct {
	name string
	run  func(context.Context) error
}

func (o options) allParts() []namedPart {
	served := func(name string, run part) namedPart {
		return namedPart{name, func(ctx context.Context) error { return o.withServer(ctx, name, run) }}
	}
	return []namedPart{
		served("commands", o.benchCommands),
		{"cluster", o.benchCluster},
		served("reads", o.benchReads),
		{"leases", o.benchLeases},

		served("router", o.benchRouter(1)),
		served("router-to-a-worker", o.onWorker(o.benchRouter(2))),
		served("sustained", o.benchSustained),
		served("sustained-on-a-worker", o.onWorker(o.benchSustained)),
		served("wakes", o.benchWakes),
		served("wakes-on-a-worker", o.onWorker(o.benchWakes)),
		served("crowd", o.onWorker(o.benchCrowd, fmt.Sprint("--slots=", crowdSlots))),
		{"sandboxes", o.benchSandboxes},

		served("starts", o.benchStarts),
		served("footprint", o.benchFootprint),
		{"exec", o.benchExec},
		served("tenants", o.benchTenants),
		served("applications", o.benchApplications),
		{"console", o.benchConsole},
		{"million", o.benchMillion},
		{"rebuild", o.benchRebuild},
		served("subscribers", o.benchSubscribers),
		{"soak", o.benchSoak},
	}
}

func (o options) path(name string) string { return filepath.Join(o.scratch, name) }

// part is a part of the benchmark that needs a server of its own.
type part func(context.Context, *harness.Server, *client.Client) error

func (o options) withServer(ctx context.Context, name string, run part) (err error) {
	server := &harness.Server{Binary: o.path("roost"), DataDir: o.path(name)}
	defer func() { err = errors.Join(err, server.Stop()) }()
	if err := server.Start(ctx); err != nil {
		return err
	}
	c, err := client.Connect(ctx, client.Config{NATSURL: server.NATSURL, Token: server.Token})
	if err != nil {
		return err
	}
	defer c.Close()
	return run(ctx, server, c)
}

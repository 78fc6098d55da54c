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

	"github.com/roost/roost/test/internal/harness"
)

type options struct {
	rounds, wakes int
	duration      time.Duration
	clients       []int
	// scratch holds the binaries and the data directories.
	scratch string
}

func main() {
	var o options
	flag.IntVar(&o.rounds, "rounds", 5, "rounds of each load; the median counts")
	flag.DurationVar(&o.duration, "duration", 2*time.Second, "length of a round")
	flag.IntSliceVar(&o.clients, "clients", []int{1, 64, 256}, "numbers of concurrent clients")
	flag.IntVar(&o.wakes, "wakes", 200, "wakes to time")
	dir := flag.String("dir", "", "a directory on the disk to measure (default: the temporary one)")
	bareAddr := flag.String("serve-bare", "", "be the baseline server on this address")
	pack := flag.Bool("pack", true, "as the baseline server, pack the requests that wait")
	flag.Parse()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGPIPE)
	var err error
	if *bareAddr != "" {
		err = serveBare(ctx, *bareAddr, *dir, *pack)
	} else if o.scratch, err = os.MkdirTemp(*dir, "roost-bench"); err == nil {
		err = errors.Join(o.run(ctx), os.RemoveAll(o.scratch))
	}
	if stop(); err != nil {
		log.Fatal(err)
	}
}

func (o options) run(ctx context.Context) error {
	for name, pkg := range map[string]string{"roost": "cmd/roost", "counter": "docs/examples/counter", "bare": "test/bench"} {
		if err := harness.Build(ctx, pkg, o.path(name), false); err != nil {
			return err
		}
	}
	fmt.Printf("%s/%s, %d cores, %s\n\n", runtime.GOOS, runtime.GOARCH, runtime.NumCPU(), runtime.Version())
	if err := o.benchCommands(ctx); err != nil {
		return err
	}
	return o.benchWakes(ctx)
}

func (o options) path(name string) string { return filepath.Join(o.scratch, name) }

// latencies are sorted by percentile.
type latencies []time.Duration

// percentile is in milliseconds.
func (l latencies) percentile(p int) float64 {
	slices.Sort(l)
	return float64(l[(len(l)-1)*p/100]) / float64(time.Millisecond)
}

// Package diskguard kills the program that is filling a worker's disk, while there is still room for the others and for the log.
// It runs on a worker.
//
// Below twice the minimum of free space, the program that has grown most recently is killed once that growth is more than
// the room that is left above the minimum. So one program takes about half of the room at most, and the next half of the rest.
package diskguard

import (
	"context"
	"maps"
	"math"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/roost/roost/proto/sys/waits"
)

const (
	// KillBelow is the multiple of the minimum below which programs may be killed.
	KillBelow = 2
	// measureBelow is the multiple of the minimum below which programs are measured.
	measureBelow = 4
	// halfLife is how long it takes for growth to count half.
	halfLife = time.Minute
	// minGrowth keeps a program that only writes logs from being killed when something else has filled the disk.
	minGrowth = 256 << 10
	// The disk is looked at often enough for a program that writes so many bytes a second.
	fastestWriter            = 4 << 30
	minInterval, maxInterval = 5 * time.Millisecond, time.Second
	// measuredAtOnce is high because processes that are measured together share one reading of /proc.
	measuredAtOnce = 256
)

// Program is a program that the guard watches.
type Program interface {
	HasExited() bool
	// DirectoryBytes is the size of the directories that the worker has made for it.
	DirectoryBytes() int64
	// OpenFiles has the sizes of the files that it has open for writing, by inode, wherever they are on the disk.
	OpenFiles() map[uint64]int64
	Kill()
}

// Config says what to guard.
type Config struct {
	// MinimumBytes is the free space that programs must leave.
	MinimumBytes int64
	Free         func() (int64, error)
	// Reclaim erases something that the worker can do without, and reports whether there was anything.
	Reclaim func() bool
}

// Guard is safe for concurrent use.
type Guard struct {
	config Config

	mu       sync.Mutex
	programs map[Program]*record

	// Only Run uses these. Reference is the most free space since programs were last measured.
	reference int64
	prunedAt  time.Time
}

// record is what is known of a program. Only Run uses it.
type record struct {
	// measuredAt is zero until there are sizes to compare with.
	measuredAt  time.Time
	directories int64
	// open is nil unless the last measurement looked at open files.
	open map[uint64]int64
	// last is its growth between the last two measurements, and recent all its growth, with the older counting less.
	last, recent int64
}

// New returns a guard that does nothing until Run.
func New(config Config) *Guard { return &Guard{config: config, programs: map[Program]*record{}} }

// Watch adds a program, until that has exited.
func (g *Guard) Watch(program Program) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.programs[program] = &record{}
}

// Short reports whether the disk has so little room that programs may be killed.
func (g *Guard) Short() bool {
	free, err := g.config.Free()
	return err == nil && free < KillBelow*g.config.MinimumBytes
}

// Run guards the disk until ctx ends.
func (g *Guard) Run(ctx context.Context) {
	for waits.Sleep(ctx, g.check(time.Now())) == nil { //nolint:revive // check does the work
	}
}

// check kills at most one program, and returns how long to wait before the next check.
func (g *Guard) check(now time.Time) time.Duration {
	if now.Sub(g.prunedAt) >= maxInterval {
		g.prune(now)
	}
	minimum := g.config.MinimumBytes
	free, err := g.config.Free()
	for err == nil && free < KillBelow*minimum && g.config.Reclaim() {
		free, err = g.config.Free()
	}
	if err != nil {
		return maxInterval // a disk that cannot be measured fails the next write, which says more
	}
	// Below the minimum there is no room, and a program may have a small share of what is left.
	allowance := max(free-minimum, free/16, minGrowth)
	// Measuring costs, so it waits until enough has been written to matter.
	g.reference = max(g.reference, free)
	if written := g.reference - free; free < measureBelow*minimum && written >= allowance/16 {
		g.reference = free
		if program, recent := g.fastestGrowing(now, written); recent > allowance && free < KillBelow*minimum {
			program.Kill()
		}
	}
	interval := time.Duration(float64(allowance) / 4 / fastestWriter * float64(time.Second))
	return min(max(interval, minInterval), maxInterval)
}

func (g *Guard) prune(now time.Time) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.prunedAt = now
	maps.DeleteFunc(g.programs, func(program Program, _ *record) bool { return program.HasExited() })
}

// fastestGrowing measures all programs. Of those that are still growing it returns the one with the most recent growth, or nil.
func (g *Guard) fastestGrowing(now time.Time, written int64) (fastest Program, recent int64) {
	g.mu.Lock()
	records := maps.Clone(g.programs)
	g.mu.Unlock()
	programs := slices.DeleteFunc(slices.Collect(maps.Keys(records)), Program.HasExited)
	inParallel(programs, func(program Program) { records[program].noteDirectories(program.DirectoryBytes()) })
	var explained int64
	for _, program := range programs {
		explained += max(0, records[program].last)
	}
	// Open files take far longer to find, and the program goes on writing meanwhile.
	if explained < written/2 {
		inParallel(programs, func(program Program) { records[program].noteOpenFiles(program.OpenFiles()) })
	}
	for _, program := range programs {
		r := records[program]
		if explained >= written/2 {
			r.open = nil
		}
		r.addLast(now)
		if r.last > 0 && r.recent > recent {
			fastest, recent = program, r.recent
		}
	}
	return fastest, recent
}

func inParallel(programs []Program, measure func(Program)) {
	var measuring errgroup.Group
	measuring.SetLimit(measuredAtOnce)
	for _, program := range programs {
		measuring.Go(func() error {
			measure(program)
			return nil
		})
	}
	_ = measuring.Wait()
}

func (r *record) noteDirectories(bytes int64) {
	if !r.measuredAt.IsZero() {
		r.last = bytes - r.directories
	}
	r.directories = bytes
}

// noteOpenFiles may see the same writes as noteDirectories, so the larger growth counts.
func (r *record) noteOpenFiles(sizes map[uint64]int64) {
	var growth int64
	for inode, size := range sizes {
		if before, known := r.open[inode]; known {
			growth += size - before
		}
	}
	if growth > 0 {
		r.last = max(r.last, growth)
	}
	r.open = sizes
}

// addLast adds the last growth to the decaying total. It takes that growth to be spread evenly
// over the time since the last measurement, so that a long gap does not make all of it recent.
func (r *record) addLast(now time.Time) {
	age := max(float64(now.Sub(r.measuredAt))/float64(halfLife)*math.Ln2, 1e-9)
	r.recent = max(0, int64(float64(r.recent)*math.Exp(-age)-float64(r.last)*math.Expm1(-age)/age))
	r.measuredAt = now
}

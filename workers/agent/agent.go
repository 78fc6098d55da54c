// Package agent runs on a worker. The server tells it what each actor and executable should be doing.
// It makes that so with programs and directories, and reports each outcome with the attempt that it
// belongs to. It reads no views, so it needs only messages from the server.
//
// This package is the part that the worker's session talks to: assignments, the lease and shutdown
// (agent.go, assignments.go), requests (ingress.go) and the caches (cache.go). The work is done below it:
//
//   - actor is the state machine of an actor: resume, pause, suspend, revert, delete.
//   - executable is the state machine of an executable: launch, supervise, stop.
//   - node is what those two share, including the interface to the launcher.
//   - inside runs commands in an awake actor, and copies files into and out of it.
//   - diskguard kills a program that is filling the disk.
//
// The two state machines are separate because their life cycles differ. An actor has many attempts, and
// its process is ended after the agent restarts. An executable is launched at most once, and is adopted.
package agent

import (
	"context"
	"net"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"go.uber.org/zap"

	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/sys/disk"
	"github.com/roost/roost/workers/agent/actor"
	"github.com/roost/roost/workers/agent/diskguard"
	"github.com/roost/roost/workers/agent/executable"
	"github.com/roost/roost/workers/agent/node"
	"github.com/roost/roost/workers/runtime/launch"
	"github.com/roost/roost/workers/snapshots"
)

type (
	// Timeouts bound each step of an actor's transition.
	Timeouts = actor.Timeouts
	// VolumeClass is a directory in which a worker makes volumes.
	VolumeClass = actor.VolumeClass
)

// Settings are a worker's flags.
type Settings struct {
	Timeouts Timeouts
	Launch   launch.Settings
	// MaxPaused is how many PAUSED actors may keep their memory in RAM.
	MaxPaused uint32
	// EvictAfter is how long an actor must have been idle before it is put to sleep to make room for another.
	EvictAfter    time.Duration
	VolumeClasses map[string]VolumeClass
	// MinFreeBytes is the space that programs must leave free on the disk of the worker's directory.
	MinFreeBytes int64
}

// Server is what an agent needs of the server. Unless a method says otherwise, it retries through an outage until its ctx ends.
type Server interface {
	actor.Server
	executable.Server
	// Executable returns nil if there is none.
	Executable(ctx context.Context, ref kinds.Ref) (*v1.Executable, error)
	// Gone takes tenant prefixes and keys of the snapshot cache. It returns the prefixes
	// whose tenants have been deleted, and the keys that no snapshot has any more.
	Gone(ctx context.Context, keys []string) ([]string, error)
}

// Config is what an agent works with.
type Config struct {
	Settings
	// Name is the worker's name.
	Name string
	// Dir gets a folder for each executable, and for each actor that is awake or has unsaved data.
	Dir         string
	Server      Server
	Cache       *snapshots.Cache
	BundleCache *snapshots.BundleCache
	Logger      *zap.Logger
	Metrics     prometheus.Registerer
}

// Agent runs the actors and executables of one worker. It is safe for concurrent use, except that calls of Sync must not overlap.
type Agent struct {
	config      Config
	node        *node.Node
	actors      *actor.Manager
	executables *executable.Manager
	// These end node.Reporting and node.Graceful.
	endReporting, endGraceful context.CancelFunc
	// synced is set by the first call of Sync, and only Sync uses it.
	synced bool

	// mu keeps a goroutine from joining background once Close waits for that.
	mu         sync.Mutex
	closed     bool
	background sync.WaitGroup
}

// NewAgent returns an agent with nothing to do. The caller must call Sync first, and Close last.
func NewAgent(config Config) *Agent {
	// Fetching an image must not bring the disk to where the guard kills a program, since no program is to blame.
	config.Launch.KeepFreeBytes = diskguard.KillBelow * config.MinFreeBytes
	return newAgent(config, node.NewLauncher(config.Launch, config.Dir, config.Logger), listenOnLoopback)
}

func listenOnLoopback(ctx context.Context) (net.Listener, error) {
	return new(net.ListenConfig).Listen(ctx, "tcp4", "127.0.0.1:0")
}

// newAgent takes the parts that tests replace.
func newAgent(config Config, launcher node.Launcher, listen func(context.Context) (net.Listener, error)) *Agent {
	n := &node.Node{Name: config.Name, Dir: config.Dir, Logger: config.Logger, Launcher: launcher}
	a := &Agent{config: config, node: n}
	n.Reporting, a.endReporting = context.WithCancel(context.Background())
	n.Graceful, a.endGraceful = context.WithCancel(context.Background())
	n.Peers = node.NewPeers(func(ref kinds.Ref) (*v1.Executable, error) { return config.Server.Executable(n.Reporting, ref) })
	n.DiskGuard = diskguard.New(diskguard.Config{
		MinimumBytes: config.MinFreeBytes,
		Free:         func() (int64, error) { return disk.Free(config.Dir) },
		Reclaim:      config.Cache.DropOldest,
	})
	a.executables = executable.NewManager(n, config.Server)
	a.actors = actor.NewManager(n, actor.Config{
		Server:        config.Server,
		SnapshotCache: config.Cache,
		BundleCache:   config.BundleCache,
		Metrics:       config.Metrics,
		Listen:        listen,
		Timeouts:      config.Timeouts,
		MaxPaused:     config.MaxPaused,
		MaxPrestarts:  int(config.Launch.Sandbox.MaxWarm),
		EvictAfter:    config.EvictAfter,
		VolumeClasses: config.VolumeClasses,
		MinFreeBytes:  config.MinFreeBytes,
	})
	promauto.With(config.Metrics).NewGaugeFunc(
		prometheus.GaugeOpts{Name: "roost_spare_sandboxes", Help: "Sandboxes that are booted, and wait for a wake."},
		func() float64 { return float64(launcher.WarmSandboxes()) })
	a.inBackground(func() { n.DiskGuard.Run(n.Reporting) })
	return a
}

// inBackground runs a task that Close waits for. After Close it does nothing.
func (a *Agent) inBackground(task func()) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if !a.closed {
		a.background.Go(task)
	}
}

// Platform is nil, with the reason, if the agent cannot run sandboxes.
func (a *Agent) Platform() (*v1.SandboxPlatform, error) { return a.node.Launcher.Platform() }

// HasPrograms reports whether any actor or executable has a runner.
func (a *Agent) HasPrograms() bool { return a.actors.Count()+a.executables.Count() > 0 }

// StopRuns stops every executable that has been launched, launches no more, and waits for as long as ctx allows.
func (a *Agent) StopRuns(ctx context.Context) error {
	a.executables.Shutdown()
	stopped := make(chan struct{})
	go func() {
		a.executables.Wait()
		close(stopped)
	}()
	select {
	case <-stopped:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Close ends the programs that are left, and keeps their files and their memory for the next agent.
// They get one grace period in all.
func (a *Agent) Close() {
	a.mu.Lock()
	a.closed = true
	a.mu.Unlock()
	// The runners hear of it before their calls to the server begin to fail, so that none takes that for a crash.
	a.actors.Shutdown()
	a.executables.Shutdown()
	a.endReporting()

	force := func() {
		a.endGraceful()
		a.node.Launcher.Close()
	}
	defer force()
	deadline := time.AfterFunc(a.config.Launch.StopGrace, force)
	defer deadline.Stop()
	a.actors.Wait()
	a.executables.Wait()
	a.background.Wait()
}

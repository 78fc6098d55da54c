// Package agent is a worker's agent. It is told what each actor and executable should
// be, makes that so with programs and data directories, and reports by attempt. It
// reads no views, so it needs only messages from the server.
package agent

import (
	"context"
	"net/http"
	"path/filepath"
	"runtime"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/zap"

	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/workers/agent/diskguard"
	"github.com/roost/roost/workers/protocol/report"
	"github.com/roost/roost/workers/runtime/launch"
	"github.com/roost/roost/workers/snapshots"
)

// Timeouts bound each step of an actor's transition, so that every one ends.
type Timeouts struct {
	// Start is the default for templates that set none.
	Start time.Duration
	// Drain is how long open requests may delay a suspend.
	Drain time.Duration
	// Snapshot bounds one save or restore.
	Snapshot time.Duration
}

// Settings are a worker's flags.
type Settings struct {
	Timeouts Timeouts
	Launch   launch.Settings
	// MaxPaused is how many actors may be PAUSED here.
	MaxPaused uint32
	// EvictAfter is how long an actor must have been idle to make room for another.
	EvictAfter    time.Duration
	VolumeClasses map[string]VolumeClass
	// MinFreeBytes is what programs must leave of the disk under the worker's directory.
	MinFreeBytes int64
}

// Server is what an agent needs of the server. A call outlasts an outage, until its ctx ends.
type Server interface {
	report.Sender
	// Brief is empty if there is no such actor with that uid.
	Brief(ctx context.Context, actor kinds.Ref, uid string) (*v1.ActorBrief, error)
	// Executable returns nil if there is none.
	Executable(ctx context.Context, ref kinds.Ref) (*v1.Executable, error)
	// Confidences is empty unless the executable with that uid is this worker's.
	Confidences(ctx context.Context, executable kinds.Ref, uid string) (*v1.Confidences, error)
	// Gone returns those of the areas whose tenants have been deleted, and those of the cache keys that no snapshot has.
	Gone(ctx context.Context, areas []string) ([]string, error)
	// Save stores a directory as the pending snapshot of the actor's attempt, durably. It returns area and content.
	Save(ctx context.Context, actor *v1.Actor, scope v1.SnapshotSpec_Scope, from string) (*v1.SnapshotSpec, error)
	// KeepLogs stores the end of an actor's logs for its next start, and for readers meanwhile.
	KeepLogs(ctx context.Context, actor kinds.Ref, uid string, logs *v1.KeptLogs) error
	// Restore fills an empty directory. A snapshot that is missing or damaged is DATA_LOSS.
	Restore(ctx context.Context, snapshot *v1.Snapshot, into string) error
	// ServeSelf answers a request that an actor's program has sent to its own door. It does not outlast an outage.
	ServeSelf(w http.ResponseWriter, r *http.Request, actor kinds.Ref, uid string)
}

// Config is what an agent works with.
type Config struct {
	Settings
	Name string
	// Dir gets a folder for each executable, and for each actor that is awake or has unsaved data.
	Dir     string
	Server  Server
	Cache   *snapshots.Cache
	Shelf   *snapshots.Shelf
	Logger  *zap.Logger
	Metrics prometheus.Registerer
}

// Agent looks after the actors and executables of one worker.
type Agent struct {
	config    Config
	launcher  *launch.Launcher
	metrics   metrics
	peers     peers
	prestarts *prestarts
	diskGuard *diskguard.Guard
	// copying has a place for each core. Snapshots of actors that started together are due together, and each is frozen while it is copied.
	copying chan struct{}
	// These end in this order: no more runs; no more reports; no more patience.
	staying, reporting, patient phase
	// synced is only for Sync.
	synced bool
	// lastPulse is when the agent before this one was last alive.
	lastPulse time.Time
	hall      hall

	mu      sync.RWMutex
	tenders map[string]*tender // by uid
	keepers map[string]*keeper // by uid
	// salvageUploads has the snapshots that are being made of salvaged data.
	salvageUploads map[string]bool
	host           string
	lapsed, closed bool
	// active counts tenders and what they start, and keeping keepers.
	active, keeping, takingOver sync.WaitGroup
}

// phase is a part of the agent's life.
type phase struct {
	context.Context
	end context.CancelFunc
}

func newPhase() phase {
	ctx, end := context.WithCancel(context.Background())
	return phase{ctx, end}
}

// NewAgent returns an agent with nothing to do. Sync comes first.
func NewAgent(config Config) *Agent {
	// An image is no program's growth, so it must not bring the disk to where the guard looks for one to kill.
	config.Launch.KeepFreeBytes = diskguard.KillBelow * config.MinFreeBytes
	launcher := launch.New(config.Launch, config.Dir, config.Logger)
	a := &Agent{
		config: config, launcher: launcher,
		staying: newPhase(), reporting: newPhase(), patient: newPhase(),
		tenders: map[string]*tender{}, keepers: map[string]*keeper{}, salvageUploads: map[string]bool{},
	}
	a.prestarts, a.copying = newPrestarts(a), make(chan struct{}, runtime.GOMAXPROCS(0))
	a.startDiskGuard()
	a.metrics = newMetrics(config.Metrics, launcher.Spares, a.prestarts.count)
	a.peers.watches = map[kinds.Ref]map[*peerWatch]bool{}
	a.peers.lookUp = func(ref kinds.Ref) (*v1.Executable, error) { return config.Server.Executable(a.reporting, ref) }
	return a
}

// Platform is nil, with the reason, if the agent cannot run sandboxes.
func (a *Agent) Platform() (*v1.SandboxPlatform, error) { return a.launcher.Platform() }

func (a *Agent) actorsDir() string { return filepath.Join(a.config.Dir, "actors") }
func (a *Agent) runsDir() string   { return filepath.Join(a.config.Dir, "executables") }

// Assign tells the agent how an actor stands. Calls come in log order. It never blocks.
func (a *Agent) Assign(actor *v1.Actor, traceparent string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if actor.GetStatus().Concerns(a.config.Name) || a.tenders[actor.GetMetadata().GetUid()] != nil {
		a.tend(actor, traceparent, false)
	}
}

// tend needs a.mu.
func (a *Agent) tend(actor *v1.Actor, traceparent string, inherited bool) {
	if a.closed {
		return
	}
	t := a.tenders[actor.GetMetadata().GetUid()]
	if t == nil {
		t = newTender(a, actor)
		if a.tenders[t.uid], t.inherited = t, inherited; inherited {
			a.takingOver.Add(1)
		}
		a.active.Go(t.run)
	}
	t.assign(actor, traceparent)
	a.beginSalvageUpload(actor)
}

// AssignRun tells the agent how an executable of any worker stands, as Assign does.
// Of one that is deleted or another worker's it needs only the metadata.
func (a *Agent) AssignRun(run *v1.Executable) {
	a.peers.changed(kinds.RefOf(run))
	if run.GetStatus().GetWorker() == a.config.Name {
		a.mu.Lock()
		defer a.mu.Unlock()
		a.keep(run, fresh)
	}
}

// keep needs a.mu.
func (a *Agent) keep(run *v1.Executable, origin origin) {
	uid, status := run.GetMetadata().GetUid(), run.GetStatus()
	k := a.keepers[uid]
	if k == nil {
		mayStillRun := origin != fresh && status.GetState() == v1.Executable_UNKNOWN
		if a.staying.Err() != nil || status.GetState().Ended() && !status.GetDeleting() && !mayStillRun {
			return
		}
		k = newKeeper(a, run, origin)
		a.keepers[uid] = k
		a.keeping.Go(k.work)
	}
	k.assign(run)
}

// HasPrograms reports whether any actor or executable is in the agent's care.
func (a *Agent) HasPrograms() bool {
	a.mu.RLock()
	defer a.mu.RUnlock()
	return len(a.tenders)+len(a.keepers) > 0
}

// StopRuns stops every executable that has been launched, and waits for as long as ctx allows.
func (a *Agent) StopRuns(ctx context.Context) error {
	a.mu.Lock()
	a.staying.end()
	a.mu.Unlock()
	stopped := make(chan struct{})
	go func() {
		a.keeping.Wait()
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
func (a *Agent) Close() {
	a.mu.Lock()
	a.closed = true
	a.staying.end()
	a.reporting.end()
	for _, t := range a.tenders {
		t.interrupt()
	}
	a.mu.Unlock()
	giveUp := func() {
		a.patient.end()
		a.launcher.Close()
	}
	defer giveUp()
	defer time.AfterFunc(a.config.Launch.StopGrace, giveUp).Stop()
	a.active.Wait()
	a.keeping.Wait()
}

func (a *Agent) startTimeout(template *v1.Template) time.Duration {
	if timeout := template.GetSpec().GetStartTimeout(); timeout != nil {
		return timeout.AsDuration()
	}
	return a.config.Timeouts.Start
}

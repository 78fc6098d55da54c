package actor

import (
	"context"
	"maps"
	"net"
	"net/http"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/workers/agent/node"
	"github.com/roost/roost/workers/protocol/report"
	"github.com/roost/roost/workers/snapshots"
)

// Timeouts bound each step of an actor's transition, so that every one ends.
type Timeouts struct {
	// Start is how long a program may take to become ready, unless its template says otherwise.
	Start time.Duration
	// Drain is how long open requests may delay a pause or a suspend.
	Drain time.Duration
	// Snapshot bounds one save or restore.
	Snapshot time.Duration
}

// Server is what the runners need of the server. Unless a method says otherwise, it retries through an outage until its ctx ends.
type Server interface {
	report.Sender
	// LaunchSpec returns an actor's launch spec: its template, snapshots and resolved secrets. It is empty if no actor has that uid.
	LaunchSpec(ctx context.Context, actor kinds.Ref, uid string) (*v1.ActorBrief, error)
	// Save stores a directory, durably, as the pending snapshot of the actor's attempt. The result has the tenant prefix and the content.
	Save(ctx context.Context, actor *v1.Actor, scope v1.SnapshotSpec_Scope, from string) (*v1.SnapshotSpec, error)
	// Restore fills an empty directory from a snapshot. One that is missing or damaged is DATA_LOSS.
	Restore(ctx context.Context, snapshot *v1.Snapshot, into string) error
	// KeepLogs stores the end of an actor's logs for its next start, and for readers meanwhile.
	KeepLogs(ctx context.Context, actor kinds.Ref, uid string, logs *v1.KeptLogs) error
	// ServeSelf answers a request that an actor's program has sent to the self API. It does not retry.
	ServeSelf(w http.ResponseWriter, r *http.Request, actor kinds.Ref, uid string)
}

// Config is what a manager works with, besides the node.
type Config struct {
	Server        Server
	SnapshotCache *snapshots.Cache
	BundleCache   *snapshots.BundleCache
	Metrics       prometheus.Registerer
	// Listen opens the port on which processes reach the self API. Only this machine may be able to connect to it.
	Listen func(context.Context) (net.Listener, error)

	Timeouts Timeouts
	// MaxPaused is how many PAUSED actors may keep their memory in RAM.
	MaxPaused uint32
	// MaxPrestarts is how many programs may be started ahead of their actors.
	MaxPrestarts int
	// EvictAfter is how long an actor must have been idle before it is put to sleep to make room for another.
	EvictAfter    time.Duration
	VolumeClasses map[string]VolumeClass
	// MinFreeBytes is the space that programs must leave free on the worker's disk.
	MinFreeBytes int64
}

// Manager keeps the runners of a worker's actors. It is safe for concurrent use.
type Manager struct {
	node         *node.Node
	config       Config
	metrics      metrics
	prestarts    *prestartPool
	selfListener selfListener
	// copySlots lets one live snapshot for each core copy at a time. Actors that started together
	// are due together, and would otherwise all stay frozen while they compete for the cores.
	copySlots chan struct{}
	// lastHeartbeat is when the agent before this one was last alive. The first Sync sets it.
	lastHeartbeat time.Time
	// running counts the runners and the goroutines that they start. takingOver counts the runners that have yet to finish takeOver.
	running, takingOver sync.WaitGroup

	mu      sync.RWMutex
	runners map[string]*runner // by uid
	// salvageUploads has the names of the snapshots that are being made of salvaged data.
	salvageUploads map[string]bool
	// lapsed is set while the worker has no valid lease.
	lapsed bool
	closed bool
}

// NewManager returns a manager with no actors.
func NewManager(n *node.Node, config Config) *Manager {
	m := &Manager{
		node:           n,
		config:         config,
		copySlots:      make(chan struct{}, runtime.GOMAXPROCS(0)),
		runners:        map[string]*runner{},
		salvageUploads: map[string]bool{},
	}
	m.prestarts = newPrestartPool(m)
	m.metrics = newMetrics(config.Metrics, m.prestarts.countReady)
	return m
}

// Assign passes an actor's newest state to its runner, if it concerns this worker or did so before. It never blocks.
func (m *Manager) Assign(actor *v1.Actor, traceparent string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if actor.GetStatus().Concerns(m.node.Name) || m.runners[actor.GetMetadata().GetUid()] != nil {
		m.assignLocked(actor, traceparent, false)
	}
}

// Sync assigns all of the worker's actors, under a valid lease. Any other that has a runner, or one of the folders
// in Dir, is taken to have left the worker. In the first call takeOver must be set, since an earlier agent may have left programs.
func (m *Manager) Sync(assigned []*v1.Actor, folders []string, takeOver bool) {
	m.mu.Lock()
	m.lapsed = false
	if takeOver && !m.closed {
		m.startHeartbeat()
	}
	all := map[string]*v1.Actor{}
	for _, uid := range slices.AppendSeq(folders, maps.Keys(m.runners)) {
		all[uid] = &v1.Actor{Metadata: &v1.Metadata{Uid: uid}}
	}
	for _, actor := range assigned {
		all[actor.GetMetadata().GetUid()] = actor
	}
	for _, actor := range all {
		m.assignLocked(actor, "", takeOver)
	}
	if !m.closed {
		m.running.Go(m.sweepRetained)
	}
	m.mu.Unlock()
	m.applyLeaseToAll()
}

// assignLocked starts a runner if the actor has none.
func (m *Manager) assignLocked(actor *v1.Actor, traceparent string, takeOver bool) {
	if m.closed {
		return
	}
	r := m.runners[actor.GetMetadata().GetUid()]
	if r == nil {
		r = newRunner(m, actor)
		m.runners[r.uid] = r
		if takeOver {
			m.takingOver.Add(1)
		}
		m.running.Go(func() { r.work(takeOver) })
	}
	r.assignLocked(actor, traceparent)
	m.startSalvageUploadLocked(actor)
}

// AwaitTakeOver returns once each program of an earlier agent is adopted or ended, and the server knows.
func (m *Manager) AwaitTakeOver() { m.takingOver.Wait() }

// Count is how many actors have a runner.
func (m *Manager) Count() int {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return len(m.runners)
}

// Output returns where an actor's logs and terminal are.
func (m *Manager) Output(uid string) node.Output {
	m.mu.RLock()
	defer m.mu.RUnlock()
	output := node.Output{Folder: string(m.folderOf(uid))}
	if r := m.runners[uid]; r != nil && r.program != nil {
		output.Logs, output.Run = r.program.logs, r.program.run
	}
	return output
}

// Shutdown has every runner end its program and keep that program's state on the worker. It does not wait.
func (m *Manager) Shutdown() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.closed = true
	for _, r := range m.runners {
		r.interruptLocked()
	}
}

// Wait follows Shutdown and the end of node.Reporting, and returns once every runner has ended.
func (m *Manager) Wait() { m.running.Wait() }

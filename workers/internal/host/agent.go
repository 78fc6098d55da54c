// Package host is a worker's agent. It is told what each actor and executable should
// be, makes that so with programs and data directories, and reports by attempt. It
// reads no views, so it needs only messages from the server.
package host

import (
	"context"
	"path/filepath"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/workers/internal/launch"
	"github.com/roost/roost/workers/internal/report"
	"github.com/roost/roost/workers/internal/snapshots"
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

// Brief is what an agent needs to know around an actor.
type Brief struct {
	Template *v1.Template
	// Area is the tenant's part of the snapshot store.
	Area string
	// Latest is nil if the actor has no snapshot.
	Latest *v1.Snapshot
}

// Config is what an agent works with.
type Config struct {
	Name string
	// Dir gets a folder for each executable, and for each actor that is awake or has unsaved data.
	Dir       string
	Snapshots snapshots.Dir
	Sender    report.Sender
	Brief     func(*v1.Actor) (Brief, error)
	// Executable returns nil if there is none.
	Executable func(kinds.Ref) (*v1.Executable, error)
	Timeouts   Timeouts
	Launch     launch.Settings
	Logger     *zap.Logger
}

// Agent looks after the actors and executables of one worker.
type Agent struct {
	config   Config
	launcher *launch.Launcher
	peers    peers
	// These end in this order: no more runs; no more reports; no more patience.
	staying, reporting, patient phase

	mu      sync.RWMutex
	tenders map[string]*tender // by uid
	keepers map[string]*keeper // by uid
	closed  bool
	// active counts tenders, and keeping keepers.
	active, keeping sync.WaitGroup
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

// NewAgent returns an agent with nothing to do. Recover comes first.
func NewAgent(config Config) *Agent {
	return &Agent{
		config: config, launcher: launch.New(config.Launch, config.Logger),
		peers:   peers{lookUp: config.Executable, watches: map[kinds.Ref]map[*peerWatch]bool{}},
		staying: newPhase(), reporting: newPhase(), patient: newPhase(),
		tenders: map[string]*tender{}, keepers: map[string]*keeper{},
	}
}

func (a *Agent) actorsDir() string { return filepath.Join(a.config.Dir, "actors") }
func (a *Agent) runsDir() string   { return filepath.Join(a.config.Dir, "executables") }

// Assign tells the agent how an actor stands. Calls come in log order. It never blocks.
func (a *Agent) Assign(actor *v1.Actor) {
	uid, mine := actor.GetMetadata().GetUid(), actor.GetStatus().GetWorker() == a.config.Name
	a.mu.Lock()
	defer a.mu.Unlock()
	t := a.tenders[uid]
	if a.closed || t == nil && !mine {
		return
	}
	if t == nil {
		t = newTender(a, actor)
		a.tenders[uid] = t
		a.active.Go(t.run)
	}
	t.assign(actor, mine)
}

// AssignRun tells the agent how an executable of any worker stands, as Assign does.
func (a *Agent) AssignRun(run *v1.Executable, deleted bool) {
	a.peers.changed(kinds.RefOf(run))
	if !deleted && run.GetStatus().GetWorker() == a.config.Name {
		a.keep(run, fresh)
	}
}

func (a *Agent) keep(run *v1.Executable, origin origin) {
	uid, status := run.GetMetadata().GetUid(), run.GetStatus()
	a.mu.Lock()
	defer a.mu.Unlock()
	k := a.keepers[uid]
	if k == nil {
		if a.staying.Err() != nil || status.GetState().Ended() && !status.GetDeleting() {
			return
		}
		k = newKeeper(a, run, origin)
		a.keepers[uid] = k
		a.keeping.Go(k.work)
	}
	k.assign(run)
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

// Close ends the programs that are left, and keeps their files for Recover.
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

func (a *Agent) startTimeout(brief Brief) time.Duration {
	if timeout := brief.Template.GetSpec().GetStartTimeout(); timeout != nil {
		return timeout.AsDuration()
	}
	return a.config.Timeouts.Start
}

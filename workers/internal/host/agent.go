// Package host is a worker's agent. It is told what each actor should be, makes
// that so with programs and data directories, and reports by attempt. It reads no
// views, so it needs only messages from the server.
package host

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"

	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/workers/internal/disk"
	"github.com/roost/roost/workers/internal/process"
	"github.com/roost/roost/workers/internal/report"
	"github.com/roost/roost/workers/internal/snapshots"
)

// Timeouts bound each step of a transition, so that every one ends.
type Timeouts struct {
	// Start and StopGrace are the defaults for templates that set none.
	Start, StopGrace time.Duration
	// Drain is how long open requests may delay a suspend.
	Drain time.Duration
	// Snapshot bounds one save or restore.
	Snapshot time.Duration
}

// Brief is what an agent needs to know around an actor.
type Brief struct {
	Template *v1.TemplateSpec
	// Area is the tenant's part of the snapshot store.
	Area string
	// Latest is nil if the actor has no snapshot.
	Latest *v1.Snapshot
}

// Config is what an agent works with.
type Config struct {
	Name string
	// Dir gets a folder for each actor that is awake or has unsaved data.
	Dir       string
	Snapshots snapshots.Dir
	Sender    report.Sender
	Brief     func(*v1.Actor) (Brief, error)
	Timeouts  Timeouts
	Logger    *zap.Logger
}

// Agent looks after the actors of one worker.
type Agent struct {
	config Config
	ports  portSet

	mu      sync.RWMutex
	tenders map[string]*tender // by uid
	closed  bool
	active  sync.WaitGroup
}

// NewAgent returns an agent with no actors. Recover comes first.
func NewAgent(config Config) *Agent {
	return &Agent{config: config, tenders: map[string]*tender{}}
}

// Recover takes over from the agent that last used the directory, given the actors
// that the log places here. No program of that agent survives it, and no data does
// that the log does not want.
func (a *Agent) Recover(ctx context.Context, actors []*v1.Actor) error {
	entries, err := os.ReadDir(a.config.Dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	var group errgroup.Group
	for _, entry := range entries {
		folder := a.folderOf(entry.Name())
		i := slices.IndexFunc(actors, func(actor *v1.Actor) bool { return actor.GetMetadata().GetUid() == entry.Name() })
		group.Go(func() error {
			if i < 0 {
				return errors.Join(process.EndLeftovers(ctx, folder.record(), 0), disk.RemoveAll(string(folder)))
			}
			brief, err := a.config.Brief(actors[i])
			return errors.Join(err, process.EndLeftovers(ctx, folder.record(), a.stopGrace(brief)))
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	for _, actor := range actors {
		if actor.GetStatus().GetState() != v1.Actor_RUNNING {
			a.Assign(actor)
			continue
		}
		group.Go(func() error {
			return a.report(ctx, actor, crashed(v1.Error_ABORTED, "the worker stopped abruptly; the data directory is kept for the next start"))
		})
	}
	return group.Wait()
}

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

// Close ends the programs that are left, and keeps their data for Recover.
func (a *Agent) Close() {
	a.mu.Lock()
	a.closed = true
	for _, t := range a.tenders {
		t.interrupt()
	}
	a.mu.Unlock()
	a.active.Wait()
}

func (a *Agent) stopGrace(brief Brief) time.Duration {
	if grace := brief.Template.GetStopGracePeriod(); grace != nil {
		return grace.AsDuration()
	}
	return a.config.Timeouts.StopGrace
}

func (a *Agent) startTimeout(brief Brief) time.Duration {
	if timeout := brief.Template.GetStartTimeout(); timeout != nil {
		return timeout.AsDuration()
	}
	return a.config.Timeouts.Start
}

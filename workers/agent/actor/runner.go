package actor

import (
	"context"
	"errors"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/sys/disk"
	"github.com/roost/roost/proto/sys/trace"
	"github.com/roost/roost/workers/agent/node"
)

// runner is the one goroutine that acts for an actor. It works on the newest
// attempt, and abandons an older one as soon as it hears of a newer.
type runner struct {
	manager *Manager
	node    *node.Node
	uid     string
	folder  folder
	logger  *zap.Logger
	selfAPI *selfAPI

	// assigned is notified when there is a new assignment, or the agent shuts down.
	assigned node.Signal
	// pageOut asks a paused sandbox to write its memory to disk and free its RAM.
	pageOut node.Signal
	// snapshotDue says that status may ask for a live snapshot.
	snapshotDue node.Signal

	// Only the runner's goroutine uses these.

	// lastLiveSnapshot is the name of the last one that was begun, so that none is taken twice.
	lastLiveSnapshot string
	// cachedMemory is the actor's snapshot in the cache that the next one with memory replaces.
	cachedMemory *v1.SnapshotSpec
	logUpload    logUpload
	// unpinBundle is set while the runner keeps its template's code in the bundle cache.
	unpinBundle func()

	// Guarded by manager.mu.

	// assignment is the actor as it was when it got its current attempt, or when it left this worker.
	assignment  *v1.Actor
	traceparent string
	// status is the newest status. It changes within an attempt too.
	status *v1.ActorStatus
	// placedHere is set if the assignment names this worker.
	placedHere bool
	// pending is set until the goroutine has picked up the assignment.
	pending bool
	// cancel abandons the assignment that the goroutine is working on.
	cancel context.CancelFunc
	// pausedAt is set while the actor counts against Config.MaxPaused.
	pausedAt time.Time

	// Written under manager.mu, and only by the runner's goroutine, which therefore reads them without the lock.
	program    *program
	activation *activation
}

func newRunner(m *Manager, actor *v1.Actor) *runner {
	metadata := actor.GetMetadata()
	r := &runner{
		manager:     m,
		node:        m.node,
		uid:         metadata.GetUid(),
		folder:      m.folderOf(metadata.GetUid()),
		logger:      m.node.Logger.WithLazy(zap.String("tenant", metadata.GetTenant()), zap.String("actor", metadata.GetName())),
		assigned:    node.NewSignal(),
		pageOut:     node.NewSignal(),
		snapshotDue: node.NewSignal(),
		cancel:      func() {},
	}
	r.selfAPI = newSelfAPI(r)
	return r
}

// assignLocked needs manager.mu. A change within the current attempt does not interrupt the runner.
func (r *runner) assignLocked(actor *v1.Actor, traceparent string) {
	status := actor.GetStatus()
	r.applyStatusLocked(status)
	placedHere := status.GetWorker() == r.node.Name
	if placedHere && r.placedHere && status.GetAttempt() == r.assignment.GetStatus().GetAttempt() {
		return
	}
	r.assignment, r.traceparent, r.placedHere = actor, traceparent, placedHere
	r.pending = true
	r.pausedAt = time.Time{}
	r.interruptLocked()
}

// applyStatusLocked takes in what can change within an attempt: holds, and live snapshots to take. It needs manager.mu.
func (r *runner) applyStatusLocked(status *v1.ActorStatus) {
	r.status = status
	if r.activation != nil {
		r.activation.requests.applyStatus(status)
	}
	if status.IsSaving() {
		r.snapshotDue.Notify()
	}
}

// interruptLocked needs manager.mu.
func (r *runner) interruptLocked() {
	r.cancel()
	r.assigned.Notify()
}

func (r *runner) setProgram(p *program) {
	r.manager.mu.Lock()
	defer r.manager.mu.Unlock()
	r.program = p
}

// work is the runner's goroutine. It ends when nothing of the actor is left to look after, or the agent shuts down.
func (r *runner) work(takeOver bool) {
	if takeOver {
		r.takeOver()
	}
	defer r.releaseCode()
	defer r.shutDown() // there is still a program then only if the agent shuts down
	for range r.assigned {
		r.manager.mu.Lock()
		actor, placedHere, pending, closed := r.assignment, r.placedHere, r.pending, r.manager.closed
		ctx, cancel := context.WithCancel(trace.With(context.Background(), r.traceparent))
		r.pending, r.cancel = false, cancel
		r.manager.mu.Unlock()

		// An actor is stranded here if it has gone on elsewhere while this worker had its newest work.
		stranded := slices.Contains(actor.GetStatus().GetStrandedOn(), r.node.Name)
		switch {
		case !pending:
		case closed && (placedHere || stranded): // the next agent gets the same assignment
		case stranded && !r.salvage(actor): // the folder must stay as it is
		case placedHere:
			r.execute(ctx, actor)
		default:
			r.cleanUp(actor)
		}
		cancel()
		if closed || r.unregister() {
			return
		}
	}
}

// unregister takes the runner off the manager's list if the actor has left, and reports whether it did.
func (r *runner) unregister() bool {
	r.manager.mu.Lock()
	defer r.manager.mu.Unlock()
	if r.placedHere || r.pending || r.program != nil {
		return false
	}
	delete(r.manager.runners, r.uid)
	return true
}

// execute carries out an assignment and sends its last report. A newer assignment ends ctx.
func (r *runner) execute(ctx context.Context, actor *v1.Actor) {
	var (
		outcome *v1.ReportActorRequest
		err     error
	)
	state := actor.GetStatus().GetState()
	r.logger.Debug("an assignment",
		zap.Stringer("state", state), zap.Uint64("attempt", actor.GetStatus().GetAttempt()), zap.String("traceparent", trace.From(ctx)))
	switch {
	case ctx.Err() != nil:
	case state == v1.Actor_RESUMING:
		err = r.resume(ctx, actor)
	case state == v1.Actor_SUSPENDING:
		outcome, err = r.suspend(ctx, actor)
	case state == v1.Actor_DELETING || state == v1.Actor_REVERTING:
		outcome = r.release(actor)
	case state == v1.Actor_PAUSING && r.program != nil:
		outcome, err = r.pause(ctx, actor)
	default:
		outcome, err = r.continueAttempt(ctx, actor)
	}
	if ctx.Err() != nil {
		return // the newer assignment goes on from here
	}
	switch {
	case errors.Is(err, errFetchTimeout) && actor.GetStatus().GetUnsavedOn() == "":
		outcome = abandonedReport(err)
	case err != nil:
		outcome = r.crash(ctx, state, err)
	}
	if r.program == nil {
		r.uploadLogs().await() // the report may take the actor off this worker
	}
	r.reportOrLog(ctx, actor, outcome)
}

// crash returns the report on an assignment that has failed. It kills the program first, so that the report
// can quote the last of its output. A sandbox that is preserved for its unsaved memory stays.
func (r *runner) crash(ctx context.Context, assigned v1.Actor_State, failure error) *v1.ReportActorRequest {
	const tailBytes = 2048
	p := r.program
	cause := v1.ActorCrashed_START_FAILED
	if assigned == v1.Actor_SUSPENDING {
		cause = v1.ActorCrashed_SAVE_FAILED
	} else if p != nil && p.ready {
		cause = v1.ActorCrashed_EXITED
	}
	exited := p != nil && p.run.HasExited()
	if p == nil || !p.preserved || exited {
		r.kill()
	}
	if exited && p.run.Exit().Over != nil {
		cause = v1.ActorCrashed_MEMORY_LIMIT
		if p.run.Exit().Over.Disk {
			cause = v1.ActorCrashed_DISK_LIMIT
		}
	}
	message := apierr.From(failure).GetMessage()
	if p != nil {
		if tail := p.run.Tail(tailBytes); tail != "" {
			message += "; its output ends: " + tail
		}
	}
	r.logger.Warn("the actor crashed", zap.String("cause", message), zap.String("traceparent", trace.From(ctx)))
	return crashedReport(apierr.Code(failure), cause, message)
}

// release kills the program and removes the folder. If the actor is being deleted, its volumes and salvaged data go too.
func (r *runner) release(actor *v1.Actor) *v1.ReportActorRequest {
	r.kill()
	r.removeFolder()
	if actor.GetStatus().GetState() == v1.Actor_DELETING {
		r.manager.removeRetained(r.uid)
	}
	return releasedReport()
}

// cleanUp follows the server's taking the actor off this worker. It never removes unsaved work of an actor that still exists.
func (r *runner) cleanUp(actor *v1.Actor) {
	if actor.GetStatus().GetUnsavedOn() == r.node.Name {
		// The program has crashed, a save has failed, or the worker was taken for lost.
		if r.program.hasMemory() {
			r.preserve()
		} else {
			r.stopOrLog(r.node.Graceful)
		}
		return
	}
	r.kill()
	if actor.GetStatus().GetState() == v1.Actor_DELETING {
		r.release(actor)
	} else if r.salvageIfUnsaved() {
		r.removeFolder()
	}
}

func (r *runner) removeFolder() {
	r.uploadLogs().await()
	if err := disk.RemoveAll(string(r.folder)); err != nil {
		r.logger.Error("the actor's folder stays until the worker's next start", zap.Error(err))
	}
}

func (r *runner) fetchLaunchSpec(ctx context.Context, actor *v1.Actor) (*v1.ActorBrief, error) {
	return r.manager.config.Server.LaunchSpec(ctx, kinds.RefOf(actor), r.uid)
}

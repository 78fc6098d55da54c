package agent

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/sys/disk"
	"github.com/roost/roost/proto/sys/trace"
	"github.com/roost/roost/workers/protocol/report"
)

// tender is the one goroutine that acts for an actor. It works on the newest
// attempt, and drops an older one as soon as it hears of it.
type tender struct {
	agent  *Agent
	uid    string
	folder folder
	logger *zap.Logger
	wake   chan struct{}
	// shelve asks for a frozen sandbox to be written to disk.
	shelve chan struct{}
	// saveDue asks for a look at standing, and savedAside is the last snapshot that was taken for that.
	saveDue    chan struct{}
	savedAside string
	door       *door
	// inherited is set if an earlier agent may have left a program.
	inherited bool
	// superseded is the cached memory that the next snapshot makes useless.
	superseded *v1.SnapshotSpec
	kept       keptLogs
	// code, if set, lets go of the bundle that it holds.
	code func()

	// Guarded by agent.mu.
	order       *v1.Actor       // how the actor stood when it got its current attempt, or left
	standing    *v1.ActorStatus // how it stands now
	traceparent string
	mine        bool
	pending     bool
	cancel      context.CancelFunc
	// Only the tender writes these, so it reads them without the lock.
	program *program
	visit   *visit
	// pausedAt is set while the actor is PAUSED, until it is chosen for a suspend.
	pausedAt time.Time
}

func newTender(agent *Agent, actor *v1.Actor) *tender {
	uid := actor.GetMetadata().GetUid()
	t := &tender{
		agent: agent, uid: uid, folder: agent.folderOf(uid), wake: make(chan struct{}, 1), shelve: make(chan struct{}, 1), cancel: func() {},
		logger: agent.config.Logger.WithLazy(zap.String("tenant", actor.GetMetadata().GetTenant()), zap.String("actor", actor.GetMetadata().GetName())),
	}
	t.saveDue, t.door = make(chan struct{}, 1), newDoor(t)
	return t
}

// assign needs agent.mu.
func (t *tender) assign(actor *v1.Actor, traceparent string) {
	t.heed(actor.GetStatus())
	mine := actor.GetStatus().GetWorker() == t.agent.config.Name
	if mine && t.mine && actor.GetStatus().GetAttempt() == t.order.GetStatus().GetAttempt() {
		return
	}
	t.order, t.traceparent, t.mine, t.pending, t.pausedAt = actor, traceparent, mine, true, time.Time{}
	t.interrupt()
}

// interrupt needs agent.mu.
func (t *tender) interrupt() {
	t.cancel()
	nudge(t.wake)
}

// set changes what others read of the tender.
func (t *tender) set(change func()) {
	t.agent.mu.Lock()
	defer t.agent.mu.Unlock()
	change()
}

func (t *tender) run() {
	if t.inherited {
		t.takeOver()
	}
	defer t.releaseCode()
	defer t.shutDown() // only Close leaves a program running here
	for range t.wake {
		t.agent.mu.Lock()
		actor, mine, pending, closed := t.order, t.mine, t.pending, t.agent.closed
		ctx, cancel := context.WithCancel(trace.With(context.Background(), t.traceparent))
		t.pending, t.cancel = false, cancel
		t.agent.mu.Unlock()

		stranded := slices.Contains(actor.GetStatus().GetStrandedOn(), t.agent.config.Name)
		switch {
		case !pending || closed && (mine || stranded):
		case stranded && !t.salvage(actor):
		case mine:
			t.carryOut(ctx, actor)
		default:
			t.leave(actor)
		}
		cancel()
		if closed || t.retire() {
			return
		}
	}
}

// retire reports whether the actor has left and no newer order came meanwhile.
func (t *tender) retire() bool {
	t.agent.mu.Lock()
	defer t.agent.mu.Unlock()
	if t.mine || t.pending || t.program != nil {
		return false
	}
	delete(t.agent.tenders, t.uid)
	return true
}

func (t *tender) carryOut(ctx context.Context, actor *v1.Actor) {
	var (
		outcome *v1.ReportActorRequest
		err     error
	)
	state := actor.GetStatus().GetState()
	t.logger.Debug("an order", zap.Stringer("state", state), zap.Uint64("attempt", actor.GetStatus().GetAttempt()), zap.String("traceparent", trace.From(ctx)))
	switch {
	case ctx.Err() != nil:
	case state == v1.Actor_RESUMING:
		err = t.resume(ctx, actor)
	case state == v1.Actor_SUSPENDING:
		outcome, err = t.suspend(ctx, actor)
	case state == v1.Actor_DELETING || state == v1.Actor_REVERTING:
		outcome = t.release(actor)
	case state == v1.Actor_PAUSING && t.program != nil:
		outcome, err = t.pause(ctx, actor)
	default:
		outcome, err = t.carryOn(ctx, actor)
	}
	if ctx.Err() != nil {
		return // a newer order takes it from here
	}
	switch {
	case errors.Is(err, errFetchTimeout) && actor.GetStatus().GetUnsavedOn() == "":
		abandoned := &v1.ActorResumeAbandoned{Message: report.Cause(apierr.From(err).GetMessage())}
		outcome = &v1.ReportActorRequest{Outcome: &v1.ReportActorRequest_Abandoned{Abandoned: abandoned}}
	case err != nil:
		outcome = t.crash(ctx, state, err)
	}
	if t.program == nil {
		t.keepLogs().await() // the report may take the actor off this worker
	}
	if err := t.agent.report(ctx, actor, outcome); err != nil && ctx.Err() == nil {
		t.logger.Error("a report was refused", zap.Error(err))
	}
}

// crash ends the program, and then has all of its output to quote from.
func (t *tender) crash(ctx context.Context, doing v1.Actor_State, fault error) *v1.ReportActorRequest {
	const tailBytes = 2048
	p, message, cause := t.program, apierr.From(fault).GetMessage(), v1.ActorCrashed_START_FAILED
	if doing == v1.Actor_SUSPENDING {
		cause = v1.ActorCrashed_SAVE_FAILED
	} else if p != nil && p.ready {
		cause = v1.ActorCrashed_EXITED
	}
	ended := p != nil && p.run.HasExited()
	if p == nil || !p.held || ended {
		t.kill()
	}
	if ended && p.run.Exit().Over != nil {
		if cause = v1.ActorCrashed_MEMORY_LIMIT; p.run.Exit().Over.Disk {
			cause = v1.ActorCrashed_DISK_LIMIT
		}
	}
	if p != nil {
		if tail := p.run.Tail(tailBytes); tail != "" {
			message += "; its output ends: " + tail
		}
	}
	t.logger.Warn("the actor crashed", zap.String("cause", message), zap.String("traceparent", trace.From(ctx)))
	return crashed(apierr.Code(fault), cause, message)
}

// leave cleans up after the log has taken the actor off this worker.
func (t *tender) leave(actor *v1.Actor) {
	if actor.GetStatus().GetUnsavedOn() == t.agent.config.Name {
		// A save has failed, or the worker was taken for lost.
		if t.program.hasMemory() {
			t.hold()
		} else {
			t.end(t.agent.patient)
		}
		return
	}
	t.kill()
	if actor.GetStatus().GetState() == v1.Actor_DELETING {
		t.release(actor)
	} else if t.rescue() {
		t.removeFolder()
	}
}

func (t *tender) removeFolder() {
	t.keepLogs().await()
	if err := disk.RemoveAll(string(t.folder)); err != nil {
		t.logger.Error("the actor's folder stays until the worker's next start", zap.Error(err))
	}
}

func (a *Agent) report(ctx context.Context, actor *v1.Actor, outcome *v1.ReportActorRequest) error {
	outcome.Name, outcome.Uid, outcome.Attempt = actor.GetMetadata().GetName(), actor.GetMetadata().GetUid(), actor.GetStatus().GetAttempt()
	return report.Deliver(ctx, a.config.Server, kinds.RefOf(actor), outcome)
}

func crashed(code v1.Error_Code, cause v1.ActorCrashed_Cause, message string) *v1.ReportActorRequest {
	return &v1.ReportActorRequest{Outcome: &v1.ReportActorRequest_Crashed{Crashed: &v1.ActorCrashed{Code: code, Cause: cause, Message: report.Cause(message)}}}
}

func restarted() *v1.ReportActorRequest {
	return crashed(v1.Error_ABORTED, v1.ActorCrashed_WORKER_RESTARTED, "the worker stopped abruptly, and the program with it; what that had written to its data directory is not lost")
}

func idle(cause v1.Sleep_Cause, pause bool) *v1.ReportActorRequest {
	return &v1.ReportActorRequest{Outcome: &v1.ReportActorRequest_Idle_{Idle: &v1.ReportActorRequest_Idle{Cause: cause, Pause: pause}}}
}

// programFault is a failure that the template's author has to mend.
func programFault(format string, args ...any) error {
	return apierr.New(v1.Error_FAILED_PRECONDITION, "the program %s", fmt.Sprintf(format, args...))
}

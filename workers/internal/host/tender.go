package host

import (
	"context"
	"fmt"

	"go.uber.org/zap"

	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/workers/internal/disk"
	"github.com/roost/roost/workers/internal/report"
)

// tender is the one goroutine that acts for an actor. It works on the newest
// attempt, and drops an older one as soon as it hears of it.
type tender struct {
	agent  *Agent
	uid    string
	folder folder
	logger *zap.Logger
	wake   chan struct{}

	// Guarded by agent.mu.
	order   *v1.Actor // how the actor stood when it got its current attempt, or left
	mine    bool
	pending bool
	cancel  context.CancelFunc
	serving *program
}

func newTender(agent *Agent, actor *v1.Actor) *tender {
	uid := actor.GetMetadata().GetUid()
	return &tender{
		agent: agent, uid: uid, folder: agent.folderOf(uid), wake: make(chan struct{}, 1), cancel: func() {},
		logger: agent.config.Logger.WithLazy(zap.String("tenant", actor.GetMetadata().GetTenant()), zap.String("actor", actor.GetMetadata().GetName())),
	}
}

// assign needs agent.mu.
func (t *tender) assign(actor *v1.Actor, mine bool) {
	if mine && t.mine && actor.GetStatus().GetAttempt() == t.order.GetStatus().GetAttempt() {
		return
	}
	t.order, t.mine, t.pending = actor, mine, true
	t.interrupt()
}

// interrupt needs agent.mu.
func (t *tender) interrupt() {
	t.cancel()
	nudge(t.wake)
}

func (t *tender) run() {
	// Only Close leaves a program running here. It may still save to its directory.
	defer t.end(t.agent.patient)
	for range t.wake {
		t.agent.mu.Lock()
		actor, mine, pending, closed := t.order, t.mine, t.pending, t.agent.closed
		ctx, cancel := context.WithCancel(context.Background())
		t.pending, t.cancel = false, cancel
		t.agent.mu.Unlock()

		switch {
		case pending && !mine:
			t.leave(actor)
		case pending && !closed:
			t.carryOut(ctx, actor)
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
	if t.mine || t.pending {
		return false
	}
	delete(t.agent.tenders, t.uid)
	return true
}

func (t *tender) carryOut(ctx context.Context, actor *v1.Actor) {
	var outcome *v1.ReportActorRequest
	brief, err := t.agent.config.Brief(actor)
	if err == nil {
		switch actor.GetStatus().GetState() {
		case v1.Actor_SUSPENDING:
			outcome, err = t.suspend(ctx, actor, brief)
		case v1.Actor_DELETING:
			outcome = t.release(actor, brief)
		default:
			outcome, err = t.resume(ctx, actor, brief)
		}
	}
	if ctx.Err() != nil {
		return // a newer order takes it from here
	}
	if err != nil {
		outcome = t.crash(err)
	}
	if err := t.agent.report(ctx, actor, outcome); err != nil && ctx.Err() == nil {
		t.logger.Error("a report was refused", zap.Error(err))
	}
}

// crash ends the program, and then has all of its output to quote from.
func (t *tender) crash(cause error) *v1.ReportActorRequest {
	const tailBytes = 2048
	p, message := t.serving, apierr.From(cause).GetMessage()
	t.kill()
	if p != nil {
		if tail := p.run.Tail(tailBytes); tail != "" {
			message += "; its output ends: " + tail
		}
	}
	t.logger.Warn("the actor crashed", zap.String("cause", message))
	return crashed(apierr.Code(cause), message)
}

// leave cleans up after the log has taken the actor off this worker.
func (t *tender) leave(actor *v1.Actor) {
	t.kill()
	if actor.GetStatus().GetUnsavedOn() != t.agent.config.Name {
		t.removeFolder()
	}
}

func (t *tender) removeFolder() {
	if err := disk.RemoveAll(string(t.folder)); err != nil {
		t.logger.Error("the actor's folder stays until the worker's next start", zap.Error(err))
	}
}

func (a *Agent) report(ctx context.Context, actor *v1.Actor, outcome *v1.ReportActorRequest) error {
	outcome.Name, outcome.Uid, outcome.Attempt = actor.GetMetadata().GetName(), actor.GetMetadata().GetUid(), actor.GetStatus().GetAttempt()
	return report.Deliver(ctx, a.config.Sender, kinds.RefOf(actor), outcome)
}

func crashed(code v1.Error_Code, message string) *v1.ReportActorRequest {
	return &v1.ReportActorRequest{Outcome: &v1.ReportActorRequest_Crashed{Crashed: &v1.ActorCrashed{Code: code, Message: report.Cause(message)}}}
}

// programFault is a failure that the template's author has to mend.
func programFault(format string, args ...any) error {
	return apierr.New(v1.Error_FAILED_PRECONDITION, "the program %s", fmt.Sprintf(format, args...))
}

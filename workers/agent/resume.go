package agent

import (
	"context"
	"time"

	"go.uber.org/zap"

	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/workers/runtime/probe"
)

// resume thaws or starts the program, and looks after it until it ends, idles, or is wanted otherwise.
func (t *tender) resume(ctx context.Context, actor *v1.Actor) error {
	t.endVisit(ctx, 0)
	started := &v1.ActorStarted{Source: v1.ActorStarted_MEMORY, DataAttempt: actor.GetStatus().GetDataAttempt()}
	if p := t.program; p != nil && p.ready && !p.run.HasExited() && actor.GetStatus().GetUnsavedOn() == t.agent.config.Name {
		if err := t.refreshEnv(ctx, actor); err != nil && ctx.Err() == nil {
			t.logger.Warn("the program goes on with the env files that it had", zap.Error(err))
		}
		t.thaw(actor)
	} else {
		t.kill()
		var err error
		if started, err = t.start(ctx, actor); err != nil {
			return err
		}
	}
	started.ExecutionType = t.program.run.Launch().GetExecutionType()
	if probes := t.visit.probes.Results(); len(probes.GetResults()) > 0 {
		started.Probes = probes
	}
	// Noted first, since requests can arrive before the report has returned.
	sandboxed := t.program.run.Sandboxed()
	wasSaved := (sandboxed || started.GetSource() != v1.ActorStarted_MEMORY) && !t.folder.lineage().Unsaved
	if wasSaved {
		t.noteSaved(actor, started.GetDataAttempt(), false)
	}
	if err := t.agent.report(ctx, actor, &v1.ReportActorRequest{Outcome: &v1.ReportActorRequest_Started{Started: started}}); err != nil {
		if wasSaved {
			t.noteSaved(actor, started.GetDataAttempt(), true)
		}
		return err
	}
	if sandboxed {
		t.folder.clear(flagStarting)
	}
	return t.supervise(ctx, t.visit)
}

// thaw lets a frozen program go on, and take the attempt's requests.
func (t *tender) thaw(actor *v1.Actor) {
	p := t.program
	p.held = false
	_ = p.freezeFor(paused, false) // only freezing can fail
	t.agent.heedLease(p)
	t.beginVisit(actor, false)
}

// visit is one attempt's time in which a program takes requests.
type visit struct {
	actor   *v1.Actor
	program *program
	gate    gate
	// inside counts the commands and copies among the open requests.
	inside gate
	probes *probe.Monitor
	// open ends with the visit, and so do the requests that have outlasted it.
	open context.Context
	cut  context.CancelFunc
}

func (t *tender) beginVisit(actor *v1.Actor, starting bool) {
	p := t.program
	v := &visit{actor: actor, program: p, probes: probe.Start(probe.Config{Probes: p.probes, Target: p.run, Known: p.lastResults, Eager: starting})}
	v.open, v.cut = context.WithCancel(context.Background())
	t.set(func() {
		t.visit = v
		v.gate.heed(t.standing)
	})
}

// endVisit lets open requests finish, if there is a visit. It hurries once ctx ends.
func (t *tender) endVisit(ctx context.Context, drain time.Duration) {
	v := t.visit
	if v == nil {
		return
	}
	t.set(func() { t.visit = nil })
	select {
	case <-v.gate.close():
	case <-v.open.Done():
	case <-v.program.run.Exited():
	case <-ctx.Done():
	case <-time.After(drain):
	}
	v.cut()
	v.awaitInside()
	v.probes.Stop()
	v.program.transport.CloseIdleConnections()
	v.program.lastResults, v.program.lastUse = v.probes.Results().GetResults(), v.gate.lastUse()
}

// supervise returns when there is a newer order, or with the error of a program that ended.
func (t *tender) supervise(ctx context.Context, v *visit) error {
	after, pause := v.program.idle.GetSuspendAfter().AsDuration(), false
	if sooner := v.program.idle.GetPauseAfter().AsDuration(); sooner > 0 && (after == 0 || sooner < after) {
		after, pause = sooner, true
	}
	due := time.NewTimer(after)
	defer due.Stop()
	if after == 0 || v.actor.GetStatus().GetGolden() {
		due.Stop()
	}
	v.gate.begin()
	for {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-v.program.run.Exited():
			return programFault("%s", v.program.run.Exit())
		case <-v.probes.Changed():
			if err := t.agent.report(ctx, v.actor, &v1.ReportActorRequest{Outcome: &v1.ReportActorRequest_Probed{Probed: v.probes.Results()}}); err != nil {
				return err
			}
		case <-t.saveDue:
			t.saveAside(ctx, v.actor)
		case <-due.C:
			if remaining := v.gate.closeIfIdle(after); remaining > 0 {
				due.Reset(remaining)
			} else if t.agent.offerSleep(ctx, v, v1.Sleep_IDLE, pause) != nil {
				due.Reset(after) // otherwise the next order is on its way
			}
		}
	}
}

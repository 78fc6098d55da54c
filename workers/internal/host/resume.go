package host

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/workers/internal/disk"
	"github.com/roost/roost/workers/internal/probe"
)

// resume thaws or starts the program, and looks after it until it ends, idles, or is wanted otherwise.
func (t *tender) resume(ctx context.Context, actor *v1.Actor) (*v1.ReportActorRequest, error) {
	t.endVisit(ctx, 0)
	started := &v1.ActorStarted{Source: v1.ActorStarted_MEMORY, DataAttempt: actor.GetStatus().GetDataAttempt()}
	if p := t.program; p != nil && p.ready && !p.run.HasExited() && actor.GetStatus().GetUnsavedOn() == t.agent.config.Name {
		_ = p.freezeFor(paused, false) // only freezing can fail
		t.agent.heedLease(p)
		t.beginVisit(actor, false)
	} else {
		t.kill()
		var err error
		if started, err = t.start(ctx, actor); err != nil {
			return nil, err
		}
	}
	if probes := t.visit.probes.Results(); len(probes.GetResults()) > 0 {
		started.Probes = probes
	}
	if err := t.agent.report(ctx, actor, &v1.ReportActorRequest{Outcome: &v1.ReportActorRequest_Started{Started: started}}); err != nil {
		return nil, err
	}
	if started.GetSource() != v1.ActorStarted_MEMORY {
		t.noteSaved(actor, started.GetDataAttempt(), false)
	}
	return t.supervise(ctx, t.visit)
}

func (t *tender) start(ctx context.Context, actor *v1.Actor) (*v1.ActorStarted, error) {
	brief, err := t.agent.config.Server.Brief(ctx, kinds.RefOf(actor), t.uid)
	if err != nil {
		return nil, err
	}
	if brief.GetTemplate() == nil {
		return nil, apierr.New(v1.Error_ABORTED, "the actor has been deleted")
	}
	volumes, err := t.agent.prepareVolumes(actor, brief.GetTemplate())
	if err != nil {
		return nil, err
	}
	started, err := t.prepareData(ctx, actor, brief.GetLatest())
	if err != nil {
		return nil, err
	}
	timeout := t.agent.startTimeout(brief.GetTemplate())
	inTime, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	p, err := t.agent.launch(inTime, t.agent.orderFor(ctx, actor, brief.GetTemplate(), volumes), brief.GetTemplate())
	if err != nil {
		return nil, programFault("did not start: %v", err)
	}
	t.set(func() { t.program = p })
	t.agent.heedLease(p)
	// Requests come only once the log says RUNNING, and must find the program then.
	t.beginVisit(actor, true)
	// Once the log says started, this directory outranks the snapshot, so a power
	// cut must not be able to tear it. The program starts up meanwhile.
	starting, startingCtx := errgroup.WithContext(ctx)
	if started.GetSource() == v1.ActorStarted_SNAPSHOT {
		starting.Go(func() error { return disk.SyncTree(startingCtx, t.folder.data()) })
	}
	starting.Go(func() error { return p.awaitReady(inTime, t.visit.probes, timeout) })
	err = starting.Wait()
	p.ready = err == nil
	return started, err
}

// prepareData makes the data directory hold the actor's newest surviving state.
func (t *tender) prepareData(ctx context.Context, actor *v1.Actor, latest *v1.Snapshot) (*v1.ActorStarted, error) {
	if t.hasUnsaved(actor) {
		return &v1.ActorStarted{Source: v1.ActorStarted_UNSAVED, DataAttempt: actor.GetStatus().GetDataAttempt()}, nil
	}
	started := &v1.ActorStarted{Source: v1.ActorStarted_EMPTY, DataAttempt: actor.GetStatus().GetAttempt()}
	if actor.GetStatus().GetUnsavedOn() == t.agent.config.Name {
		started.DataLoss = "the data directory was gone from the worker, so the work since the latest snapshot is lost"
	}
	if !t.rescue() {
		return nil, errors.New("the worker cannot set older data of the actor aside; its log says why")
	}
	if err := disk.RemoveAll(string(t.folder)); err != nil {
		return nil, err
	}
	// Under another name at first, so that a data directory is never half restored.
	draft := t.folder.data() + ".partial"
	if err := errors.Join(os.MkdirAll(draft, 0o700), t.folder.noteLineage(actor, started.GetDataAttempt(), false)); err != nil {
		return nil, err
	}
	if latest != nil {
		started.Source = v1.ActorStarted_SNAPSHOT
		ctx, cancel := context.WithTimeout(ctx, t.agent.config.Timeouts.Snapshot)
		defer cancel()
		began := time.Now()
		if err := t.agent.config.Server.Restore(ctx, latest, draft); err != nil {
			return nil, t.snapshotFault(fmt.Sprintf("restoring snapshot %q", latest.GetMetadata().GetName()), err)
		}
		t.agent.metrics.restores.Observe(time.Since(began).Seconds())
	}
	return started, os.Rename(draft, t.folder.data())
}

// visit is one attempt's time in which a program takes requests.
type visit struct {
	actor   *v1.Actor
	program *program
	gate    gate
	probes  *probe.Monitor
	// open ends with the visit, and so do the requests that have outlasted it.
	open context.Context
	cut  context.CancelFunc
}

func (t *tender) beginVisit(actor *v1.Actor, starting bool) {
	p := t.program
	v := &visit{actor: actor, program: p, probes: probe.Start(probe.Config{Probes: p.probes, Target: p.run, Known: p.lastResults, Eager: starting})}
	v.open, v.cut = context.WithCancel(context.Background())
	t.set(func() { t.visit = v })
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
	case <-v.program.run.Exited():
	case <-ctx.Done():
	case <-time.After(drain):
	}
	v.cut()
	v.probes.Stop()
	v.program.transport.CloseIdleConnections()
	v.program.lastResults, v.program.lastUse = v.probes.Results().GetResults(), v.gate.lastUse()
}

// supervise returns the report of an idle program, or the error of one that ended.
func (t *tender) supervise(ctx context.Context, v *visit) (*v1.ReportActorRequest, error) {
	after, pause := v.program.idle.GetSuspendAfter().AsDuration(), false
	if sooner := v.program.idle.GetPauseAfter().AsDuration(); sooner > 0 && (after == 0 || sooner < after) {
		after, pause = sooner, true
	}
	due := time.NewTimer(after)
	defer due.Stop()
	if after == 0 {
		due.Stop()
	}
	v.gate.begin()
	for {
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-v.program.run.Exited():
			return nil, programFault("%s", v.program.run.Exit())
		case <-v.probes.Changed():
			if err := t.agent.report(ctx, v.actor, &v1.ReportActorRequest{Outcome: &v1.ReportActorRequest_Probed{Probed: v.probes.Results()}}); err != nil {
				return nil, err
			}
		case <-due.C:
			remaining := v.gate.closeIfIdle(after)
			if remaining == 0 {
				return idle(v1.Sleep_IDLE, pause), nil
			}
			due.Reset(remaining)
		}
	}
}

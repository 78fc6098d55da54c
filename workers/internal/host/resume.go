package host

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"golang.org/x/sync/errgroup"

	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/workers/internal/disk"
	"github.com/roost/roost/workers/internal/snapshots"
)

// resume starts the program and looks after it until it ends, idles, or is wanted otherwise.
func (t *tender) resume(ctx context.Context, actor *v1.Actor, brief Brief) (*v1.ReportActorRequest, error) {
	t.kill()
	started, err := t.prepareData(ctx, actor, brief)
	if err != nil {
		return nil, err
	}
	timeout := t.agent.startTimeout(brief)
	inTime, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	p, err := t.agent.launch(inTime, t.folder, actor, brief)
	if err != nil {
		return nil, programFault("did not start: %v", err)
	}
	// Requests come only once the log says RUNNING, and must find the program then.
	t.serve(p)
	// Once the log says started, this directory outranks the snapshot, so a power
	// cut must not be able to tear it. The program starts up meanwhile.
	starting, startingCtx := errgroup.WithContext(ctx)
	if started.GetSource() == v1.ActorStarted_SNAPSHOT {
		starting.Go(func() error { return disk.SyncTree(startingCtx, t.folder.data()) })
	}
	starting.Go(func() error { return p.awaitReady(inTime, timeout) })
	if err := starting.Wait(); err != nil {
		return nil, err
	}
	if probes := p.probes.Results(); len(probes.GetResults()) > 0 {
		started.Probes = probes
	}
	if err := t.agent.report(ctx, actor, &v1.ReportActorRequest{Outcome: &v1.ReportActorRequest_Started{Started: started}}); err != nil {
		return nil, err
	}
	return t.supervise(ctx, actor, p, brief.Template.GetSpec().GetIdle().GetSuspendAfter().AsDuration())
}

// prepareData makes the data directory hold the actor's newest surviving state.
func (t *tender) prepareData(ctx context.Context, actor *v1.Actor, brief Brief) (*v1.ActorStarted, error) {
	started := &v1.ActorStarted{Source: v1.ActorStarted_EMPTY}
	if actor.GetStatus().GetUnsavedOn() == t.agent.config.Name {
		_, err := os.Stat(t.folder.data())
		if !errors.Is(err, os.ErrNotExist) {
			return &v1.ActorStarted{Source: v1.ActorStarted_UNSAVED}, err
		}
		started.Message = "the data directory was gone from the worker, so the work since the latest snapshot is lost"
	}
	if err := disk.RemoveAll(string(t.folder)); err != nil {
		return nil, err
	}
	// Under another name at first, so that a data directory is never half restored.
	draft := t.folder.data() + ".partial"
	if err := os.MkdirAll(draft, 0o700); err != nil {
		return nil, err
	}
	if latest := brief.Latest; latest != nil {
		started.Source = v1.ActorStarted_SNAPSHOT
		ctx, cancel := context.WithTimeout(ctx, t.agent.config.Timeouts.Snapshot)
		defer cancel()
		place := snapshots.Place{Area: latest.GetSpec().GetArea(), Name: latest.GetMetadata().GetName()}
		if err := t.agent.config.Snapshots.Restore(ctx, place, latest.GetSpec().GetContent(), draft); err != nil {
			return nil, t.snapshotFault(fmt.Sprintf("restoring snapshot %q", place.Name), err)
		}
	}
	return started, os.Rename(draft, t.folder.data())
}

// supervise returns the report of an idle program, or the error of one that ended.
func (t *tender) supervise(ctx context.Context, actor *v1.Actor, p *program, idleAfter time.Duration) (*v1.ReportActorRequest, error) {
	idle := time.NewTimer(idleAfter)
	defer idle.Stop()
	if idleAfter == 0 {
		idle.Stop()
	}
	p.gate.touch()
	for {
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-p.run.Exited():
			return nil, programFault("%s", p.run.Exit())
		case <-p.probes.Changed():
			if err := t.agent.report(ctx, actor, &v1.ReportActorRequest{Outcome: &v1.ReportActorRequest_Probed{Probed: p.probes.Results()}}); err != nil {
				return nil, err
			}
		case <-idle.C:
			remaining := p.gate.closeIfIdle(idleAfter)
			if remaining == 0 {
				return &v1.ReportActorRequest{Outcome: &v1.ReportActorRequest_Idle_{Idle: &v1.ReportActorRequest_Idle{}}}, nil
			}
			idle.Reset(remaining)
		}
	}
}

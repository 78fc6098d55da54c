package host

import (
	"context"
	"errors"
	"fmt"
	"time"

	"go.uber.org/zap"

	"github.com/roost/roost/proto/apierr"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/workers/internal/process"
	"github.com/roost/roost/workers/internal/snapshots"
)

// suspend lets open requests finish, ends the program and saves its data. The
// directory stays until the log names the snapshot.
func (t *tender) suspend(ctx context.Context, actor *v1.Actor, brief Brief) (*v1.ReportActorRequest, error) {
	stopped := &v1.ReportActorRequest_Stopped{}
	outcome := &v1.ReportActorRequest{Outcome: &v1.ReportActorRequest_Stopped_{Stopped: stopped}}
	place := snapshots.Place{Area: brief.Area, Name: actor.GetStatus().GetPendingSnapshot()}
	if place.Name == "" {
		t.kill()
		return outcome, nil
	}
	var err error
	if stopped.Killed, err = t.stop(ctx, t.agent.config.Timeouts.Drain); err != nil {
		return nil, programFault("could not be stopped: %v", err)
	}
	ctx, cancel := context.WithTimeout(ctx, t.agent.config.Timeouts.Snapshot)
	defer cancel()
	if stopped.Content, err = t.agent.config.Snapshots.Save(ctx, place, t.folder.data()); err != nil {
		return nil, t.snapshotFault("saving the data directory, which stays on the worker,", err)
	}
	return outcome, nil
}

// release removes all that the worker has of a deleted actor.
func (t *tender) release(actor *v1.Actor, brief Brief) *v1.ReportActorRequest {
	t.kill()
	t.removeFolder()
	if name := actor.GetStatus().GetPendingSnapshot(); name != "" {
		if err := t.agent.config.Snapshots.Remove(snapshots.Place{Area: brief.Area, Name: name}); err != nil {
			t.logger.Error("an unfinished snapshot stays until its tenant is deleted", zap.Error(err))
		}
	}
	return &v1.ReportActorRequest{Outcome: &v1.ReportActorRequest_Released_{Released: &v1.ReportActorRequest_Released{}}}
}

func (t *tender) snapshotFault(doing string, err error) error {
	// Not DEADLINE_EXCEEDED, which tells a caller that the work goes on.
	if errors.Is(err, context.DeadlineExceeded) {
		return apierr.New(v1.Error_INTERNAL, "%s took more than %s", doing, t.agent.config.Timeouts.Snapshot)
	}
	return fmt.Errorf("%s failed: %w", doing, err)
}

func (t *tender) serve(p *program) {
	t.agent.mu.Lock()
	defer t.agent.mu.Unlock()
	t.serving = p
}

// stop ends the program, if there is one. It hurries once ctx ends.
func (t *tender) stop(ctx context.Context, drain time.Duration) (killed bool, err error) {
	p := t.serving // only this goroutine writes it
	if p == nil {
		return false, nil
	}
	t.serve(nil)
	select {
	case <-p.gate.close():
	case <-p.run.Exited():
	case <-ctx.Done():
	case <-time.After(drain):
	}
	p.probes.Stop()
	killed, err = p.run.Stop(ctx, process.Stop{Grace: p.run.Grace()})
	p.transport.CloseIdleConnections()
	p.logs.Close()
	p.run.Close()
	return killed, err
}

func (t *tender) kill() {
	now, hurry := context.WithCancel(context.Background())
	hurry()
	t.end(now)
}

func (t *tender) end(ctx context.Context) {
	if _, err := t.stop(ctx, 0); err != nil {
		t.logger.Error("the program could not be ended", zap.Error(err))
	}
}

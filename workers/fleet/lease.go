package fleet

import (
	"context"
	"fmt"
	"time"

	"go.uber.org/zap"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/roost/roost/projections/views"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/subjects"
	"github.com/roost/roost/workers/protocol/report"
)

// checksPerLease is how often the workers' silence is checked.
const checksPerLease = 10

// lossTimeout is half as long again as the lease, so that a worker has frozen its actors well before it is declared lost.
func (f *Fleet) lossTimeout() time.Duration { return f.config.Lease * 3 / 2 }

// watchLeases checks each worker that the log has as up, until ctx ends.
func (f *Fleet) watchLeases(ctx context.Context) error {
	tick := time.Tick(f.config.Lease / checksPerLease)
	for {
		waitBegan := time.Now()
		select {
		case <-ctx.Done():
			return nil
		case <-tick:
		case <-f.disconnected:
		}
		// A wait this long means that the server itself stood still, so the silence is not the workers'.
		if time.Since(waitBegan) > f.config.Lease/2 {
			f.mu.Lock()
			f.listeningSince = time.Now()
			f.mu.Unlock()
		}
		var workers []*v1.Worker
		if err := f.config.Views.Read(func(s views.State) { workers = s.Workers() }); err != nil {
			return err
		}
		for _, worker := range workers {
			name := worker.GetMetadata().GetName()
			switch {
			case f.config.Directory.isEmbedded(name) || !worker.GetStatus().GetState().Up():
			case f.expireIfSilent(name):
				f.reportLost(ctx, name)
			default:
				f.reportConnection(ctx, name, worker.GetStatus().GetUnreachable())
			}
		}
	}
}

// expireIfSilent ends the session of a worker that has been silent for lossTimeout, so that none of its heartbeats is answered any more.
func (f *Fleet) expireIfSilent(worker string) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	m := f.member(worker)
	if min(time.Since(m.lastHeard), time.Since(f.listeningSince)) < f.lossTimeout() {
		return false
	}
	if m.session != nil {
		m.session.end()
	}
	m.expired, m.processID, m.session = true, "", nil
	f.config.Directory.expire(worker)
	return true
}

func (f *Fleet) reportLost(ctx context.Context, worker string) {
	message := fmt.Sprint("it sent no heartbeat for ", f.lossTimeout())
	f.config.Logger.Warn("a worker is lost", zap.String("worker", worker), zap.String("cause", message))
	lost := &v1.ReportWorkerRequest{Name: worker, State: v1.Worker_LOST, Message: message, LastHeartbeatTime: f.lastHeartbeatTime(worker)}
	if err := report.Deliver(ctx, f.config.System, kinds.Worker.Ref("", worker), lost); err != nil {
		return // it stays expired, and the next check tries again
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	delete(f.members, worker)
}

// lastHeartbeatTime is in log time. It is nil for a worker that has not joined this fleet.
func (f *Fleet) lastHeartbeatTime(worker string) *timestamppb.Timestamp {
	f.mu.RLock()
	defer f.mu.RUnlock()
	m := f.members[worker]
	if m == nil || m.lastHeard.IsZero() {
		return nil
	}
	return timestamppb.New(f.config.Views.Now().Add(-time.Since(m.lastHeard)).Truncate(time.Microsecond))
}

// reportConnection corrects the log if that is wrong about whether the worker is connected.
func (f *Fleet) reportConnection(ctx context.Context, worker string, loggedUnreachable bool) {
	f.mu.RLock()
	m := f.members[worker]
	// When a term begins, the workers that were connected to the last writer get time for a few tries to join.
	expected := m.lastHeard.IsZero() && !loggedUnreachable && time.Since(f.listeningSince) <= f.config.Lease/6
	unreachable := m.session == nil && !expected
	f.mu.RUnlock()
	if unreachable != loggedUnreachable {
		// If this fails, the next check tries again.
		_ = f.config.System.Send(ctx, "", kinds.Worker, subjects.Report, &v1.ReportWorkerRequest{Name: worker, Unreachable: unreachable})
	}
}

// leased is the membership of a worker in another process. The log has each step of its shutdown.
type leased struct{ *Fleet }

func (f leased) hear(s *session) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	m := f.members[s.name]
	if m == nil || m.session != s {
		return false
	}
	m.lastHeard = time.Now()
	return true
}

// mayRenew needs this server to be the writer still. A later writer counts the worker's silence from
// its own start, and that is safe only if its start comes after this heartbeat.
func (f leased) mayRenew(ctx context.Context) bool { return f.config.Confirm(ctx) == nil }

// drain registers the worker as leaving. The evacuator then suspends its actors and logs it as DRAINED, and the session passes that on.
func (f leased) drain(ctx context.Context, s *session) (drained bool, _ error) {
	s.registration.Leaving = true
	if err := s.register(ctx); err != nil {
		return false, err
	}
	// It may have been drained during an earlier session.
	err := f.config.Views.Read(func(state views.State) { drained = isDrained(state.Worker(s.name)) })
	return drained, err
}

func (leased) leave(ctx context.Context, s *session) error {
	return report.Deliver(ctx, s.sender, kinds.Worker.Ref("", s.name), &v1.ReportWorkerRequest{Name: s.name, State: v1.Worker_OFFLINE})
}

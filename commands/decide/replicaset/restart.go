package replicaset

import (
	"cmp"
	"time"

	"github.com/roost/roost/commands/decide/executable"
	"github.com/roost/roost/projections/views"
	v1 "github.com/roost/roost/proto/roost/v1"
)

const (
	defaultInitialBackoff = time.Second
	defaultMaxBackoff     = time.Minute
)

// restart is when and how an ended replica is replaced.
type restart struct {
	run *v1.Executable
	due time.Time
	// shortRuns is for the replacement.
	shortRuns uint32
}

// restartDue replaces the ended replicas whose back-off is over. Each keeps the run
// before it, for its logs, but no older one.
func (s subject) restartDue(plan *executable.Plan) {
	var count uint32
	for _, r := range s.restarts() {
		if r.due.After(s.Time) || int(count) == s.makeAtOnce() {
			continue
		}
		count++
		old, metadata := r.run.GetStatus().GetReplica(), r.run.GetMetadata()
		if older := s.state.Executable(s.Ref.Tenant, old.GetPrevious()); older != nil && older.GetMetadata().GetUid() == old.GetPreviousUid() {
			plan.Delete(older, false)
		}
		plan.Retire(r.run)
		s.add(plan, &v1.Replica{
			Number: old.GetNumber(), Restarts: old.GetRestarts() + 1, ShortRuns: r.shortRuns,
			Previous: metadata.GetName(), PreviousUid: metadata.GetUid(),
		})
	}
	if count > 0 {
		plan.Outcome = plan.And(s.Ref, &v1.ReplicaSetRestarted{Count: count})
	}
}

func (s subject) restarts() (restarts []restart) {
	for _, run := range s.state.Replicas(s.Ref, views.EndedReplicas) {
		switch policy := s.set.GetSpec().GetRestartPolicy(); {
		case run.GetStatus().GetInterrupted():
			// Under any policy, or each upgrade of the server would leave every set dead.
			restarts = append(restarts, restart{run: run})
		case policy == v1.ReplicaSetSpec_ALWAYS, policy == v1.ReplicaSetSpec_ON_FAILURE && run.GetStatus().Failed():
			restarts = append(restarts, s.backOff(run))
		}
	}
	return restarts
}

func (s subject) backOff(run *v1.Executable) restart {
	backoff, status := s.set.GetSpec().GetRestartBackoff(), run.GetStatus()
	delay := cmp.Or(backoff.GetInitial().AsDuration(), defaultInitialBackoff)
	longest := cmp.Or(backoff.GetMax().AsDuration(), max(delay, defaultMaxBackoff))
	// The run's own timestamps are by its worker's clock, so they give only its length. The delay counts in log time.
	logged := run.GetMetadata().GetUpdateTime()
	ended := cmp.Or(status.GetFinishTimestamp(), logged).AsTime()
	shortRuns := status.GetReplica().GetShortRuns()
	if started := status.GetStartupTimestamp(); started != nil && ended.Sub(started.AsTime()) >= longest {
		shortRuns = 0
	}
	for i := uint32(0); i < shortRuns && delay < longest; i++ {
		delay *= 2
	}
	return restart{run: run, due: logged.AsTime().Add(min(delay, longest)), shortRuns: shortRuns + 1}
}

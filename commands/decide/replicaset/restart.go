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
	// shortRuns is the replacement's count of runs in a row that ended early. The back-off doubles with it.
	shortRuns uint32
}

// restartDue replaces the ended replicas whose back-off is over. The run that is replaced is kept for its logs, and the one
// before that is deleted.
func (d decider) restartDue(plan *executable.Plan) {
	var count uint32
	for _, r := range d.restarts() {
		if r.due.After(d.Time) || int(count) == d.createsPerStep() {
			continue
		}
		count++
		old, metadata := r.run.GetStatus().GetReplica(), r.run.GetMetadata()
		older := d.state.Executable(d.Ref.Tenant, old.GetPrevious())
		if older != nil && older.GetMetadata().GetUid() == old.GetPreviousUid() {
			plan.Delete(older, false)
		}
		plan.Retire(r.run)
		d.add(plan, &v1.Replica{
			Number: old.GetNumber(), Restarts: old.GetRestarts() + 1, ShortRuns: r.shortRuns,
			Previous: metadata.GetName(), PreviousUid: metadata.GetUid(),
		})
	}
	if count > 0 {
		plan.Outcome = plan.And(d.Ref, &v1.ReplicaSetRestarted{Count: count})
	}
}

func (d decider) restarts() (restarts []restart) {
	for _, run := range d.state.Replicas(d.Ref, views.EndedReplicas) {
		switch policy := d.set.GetSpec().GetRestartPolicy(); {
		case run.GetStatus().GetInterrupted():
			// A run that a shutdown interrupted restarts under any policy. Otherwise each upgrade of the server would end every set.
			restarts = append(restarts, restart{run: run})
		case policy == v1.ReplicaSetSpec_ALWAYS, policy == v1.ReplicaSetSpec_ON_FAILURE && run.GetStatus().Failed():
			restarts = append(restarts, d.backOff(run))
		}
	}
	return restarts
}

func (d decider) backOff(run *v1.Executable) restart {
	backoff, status := d.set.GetSpec().GetRestartBackoff(), run.GetStatus()
	delay := cmp.Or(backoff.GetInitial().AsDuration(), defaultInitialBackoff)
	longest := cmp.Or(backoff.GetMax().AsDuration(), max(delay, defaultMaxBackoff))
	// The run's own timestamps come from its worker's clock, so they only tell how long it ran. The delay counts in log time.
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

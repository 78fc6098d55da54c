package actor

import (
	"cmp"
	"slices"

	"github.com/roost/roost/commands/decide/snapshot"
	"github.com/roost/roost/commands/decision"
	"github.com/roost/roost/proto/apierr"
	v1 "github.com/roost/roost/proto/roost/v1"
)

func validateRevert(request *v1.RevertActorRequest, faults *apierr.Faults) {
	checkSnapshotName(request.GetSnapshot(), faults)
	if request.GetUpgrade() && (request.GetSnapshot() != "" || request.GetKeepTemplate()) {
		faults.Add("upgrade", "cannot be given together with snapshot or keepTemplate")
	}
}

// revert keeps the snapshots that are newer than the one it goes to, so it can be undone.
func revert(s subject, request *v1.RevertActorRequest) (decision.Outcome, error) {
	if s.status.GetState() == v1.Actor_DELETING {
		return s.wrongState("it cannot be reverted")
	}
	if err := s.requireForked(); err != nil {
		return decision.Outcome{}, err
	}
	name, template, err := s.revertTarget(request)
	if err != nil || template == "" && s.status.GetState() == v1.Actor_SUSPENDED && s.status.GetGoal() == v1.Actor_SUSPENDED && name == s.status.GetLatestSnapshot() {
		return decision.Outcome{}, err
	}
	started := &v1.ActorRevertStarted{Worker: s.ifUp(s.status.Host()), Attempt: s.nextAttempt(), Snapshot: name, Template: template}
	if name != "" && !slices.Contains(s.status.GetSnapshots(), name) {
		started.ExpiredSnapshots, started.SnapshotBytes = s.surplusSnapshots(), sizeOf(s.state, s.Ref.Tenant, name)
	}
	outcome := s.Record(started)
	if started.GetWorker() == "" {
		outcome = outcome.And(s.Ref, &v1.ActorReverted{WorkerLost: s.status.GetWorker() != ""})
	}
	return snapshot.Release(s.state, outcome, s.Ref.Tenant, started.GetExpiredSnapshots()...), nil
}

// remove does not wait for a worker that is down, which removes its part when it returns.
func remove(s subject, request *v1.DeleteActorRequest) (decision.Outcome, error) {
	switch {
	case s.status.GetState() == v1.Actor_DELETING:
		return decision.Outcome{}, nil
	case s.status.GetWorker() != "" && !request.GetForce():
		return s.wrongState("it can be deleted once it is SUSPENDED, or now with `force`")
	}
	worker := s.ifUp(cmp.Or(s.status.Host(), s.status.GetVolumeWorker()))
	outcome := s.Record(&v1.ActorDeleteRequested{Worker: worker, Attempt: s.nextAttempt()})
	if worker != "" {
		return outcome, nil
	}
	return s.finishDelete(outcome), nil
}

func (s subject) finishDelete(outcome decision.Outcome) decision.Outcome {
	return snapshot.Release(s.state, outcome.And(s.Ref, &v1.ActorDeleted{}), s.Ref.Tenant, s.status.GetSnapshots()...)
}

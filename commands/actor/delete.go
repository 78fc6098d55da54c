package actor

import (
	"github.com/roost/roost/commands/decision"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
)

func remove(s subject, request *v1.DeleteActorRequest) (decision.Outcome, error) {
	switch {
	case s.status.GetState() == v1.Actor_DELETING:
		return decision.Outcome{}, nil
	case s.status.GetWorker() != "" && !request.GetForce():
		return s.wrongState("it can be deleted once it is SUSPENDED, or now with `force`")
	}
	outcome := s.Record(&v1.ActorDeleteRequested{Worker: s.status.Host(), Attempt: s.nextAttempt()})
	if s.status.Host() != "" {
		return outcome, nil
	}
	return s.finishDelete(outcome), nil
}

func (s subject) finishDelete(outcome decision.Outcome) decision.Outcome {
	return s.expire(outcome.And(s.Ref, &v1.ActorDeleted{}), s.status.GetSnapshots())
}

func (s subject) expire(outcome decision.Outcome, snapshots []string) decision.Outcome {
	for _, name := range snapshots {
		outcome = outcome.And(kinds.Snapshot.Ref(s.Ref.Tenant, name), &v1.SnapshotExpired{})
	}
	return outcome
}

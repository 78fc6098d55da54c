package actor

import (
	"cmp"

	"github.com/roost/roost/commands/decide/snapshot"
	"github.com/roost/roost/commands/decision"
	v1 "github.com/roost/roost/proto/roost/v1"
)

// remove deletes an actor. It does not wait for a worker that is down, which removes the actor's files when it returns.
func remove(d decider, request *v1.DeleteActorRequest) (decision.Outcome, error) {
	switch {
	case d.status.GetState() == v1.Actor_DELETING:
		return decision.Outcome{}, nil
	case d.status.GetWorker() != "" && !request.GetForce():
		return d.wrongState("it can be deleted once it is SUSPENDED, or now with `force`")
	}
	worker := d.ifUp(cmp.Or(d.status.Host(), d.status.GetVolumeWorker()))
	outcome := d.Record(&v1.ActorDeleteRequested{Worker: worker, Attempt: d.nextAttempt()})
	if worker != "" {
		return outcome, nil
	}
	return d.finishDelete(outcome), nil
}

func (d decider) finishDelete(outcome decision.Outcome) decision.Outcome {
	return snapshot.Release(d.state, outcome.And(d.Ref, &v1.ActorDeleted{}), d.Ref.Tenant, d.status.GetSnapshots()...)
}

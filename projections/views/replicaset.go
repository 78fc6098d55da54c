package views

import (
	"google.golang.org/protobuf/proto"

	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
)

// ReplicaAnnotationPrefix starts the annotations that tools written for DCP read on a replica.
const ReplicaAnnotationPrefix = "executable-replica-set.usvc-dev.developer.microsoft.com/"

// ReplicaSets is the fold of replica sets.
func ReplicaSets() Fold { return foldOf(newReplicaSet, updateReplicaSet, nil) }

// ReplicaSet reads one replica set.
func (s State) ReplicaSet(tenant, name string) *v1.ReplicaSet {
	return get[*v1.ReplicaSet](s, kinds.ReplicaSet.Ref(tenant, name))
}

// ReplicaGroup is a subset of a set's replicas.
type ReplicaGroup string

// The groups that can be listed and counted.
const (
	// KeptReplicas are all that are not being deleted.
	KeptReplicas   ReplicaGroup = "kept"
	ActiveReplicas ReplicaGroup = "active"
	// EndedReplicas are the active ones in a terminal state.
	EndedReplicas ReplicaGroup = "ended"
	// failedReplicas are those of them that were not stopped and did not exit with 0.
	failedReplicas ReplicaGroup = "failed"
)

// The groups that can only be counted.
const (
	AllReplicas     ReplicaGroup = "all"
	HealthyReplicas ReplicaGroup = "healthy"
	// LeavingReplicas are inactive, and have yet to end or to be deleted.
	LeavingReplicas ReplicaGroup = "leaving"
)

// ReplicasIn is the active replicas in one state, which can only be counted.
func ReplicasIn(state v1.Executable_State) ReplicaGroup { return ReplicaGroup(state.String()) }

// Replicas returns a group of a set's replicas, by name.
func (s State) Replicas(set kinds.Ref, group ReplicaGroup) []*v1.Executable {
	return indexedObjects[*v1.Executable](s, kinds.Executable, inGroup(set.Tenant, set.Name, group))
}

// CountReplicas counts a group of a set's replicas.
func (s State) CountReplicas(set kinds.Ref, group ReplicaGroup) int {
	return s.Count(kinds.Executable, inGroup(set.Tenant, set.Name, group))
}

func inGroup(tenant, set string, group ReplicaGroup) Key {
	return Key("replica/" + tenant + "/" + set + "/" + string(group))
}

// replicasOn, with a set's name after it, counts the set's active replicas on a worker that have not ended.
func replicasOn(worker, tenant string) Key { return Key("replicas/" + worker + "/" + tenant + "/") }

func addReplicaKeys(keys *Keys, run *v1.Executable) {
	status := run.GetStatus()
	replica, ended := status.GetReplica(), status.GetState().Ended()
	if replica == nil {
		return
	}
	if replica.Active() && !ended && status.GetWorker() != "" {
		keys.Counted = append(keys.Counted, replicasOn(status.GetWorker(), run.GetMetadata().GetTenant())+Key(replica.GetSet()))
	}
	for _, group := range []struct {
		name           ReplicaGroup
		member, listed bool
	}{
		{KeptReplicas, !status.GetDeleting(), true},
		{ActiveReplicas, replica.Active(), true},
		{EndedReplicas, replica.Active() && ended, true},
		{failedReplicas, replica.Active() && status.Failed(), true},
		{AllReplicas, true, false},
		{HealthyReplicas, replica.Active() && status.GetHealthStatus() == v1.Health_HEALTHY, false},
		{LeavingReplicas, !replica.Active() && (!ended || status.GetDeleting()), false},
		{ReplicasIn(status.GetState()), replica.Active(), false},
	} {
		key := inGroup(run.GetMetadata().GetTenant(), replica.GetSet(), group.name)
		if group.member {
			keys.Counted = append(keys.Counted, key)
		}
		if group.member && group.listed {
			keys.Indexed = append(keys.Indexed, key)
		}
	}
}

func newReplicaSet(e *v1.ReplicaSetCreated) *v1.ReplicaSet {
	return &v1.ReplicaSet{
		Metadata: &v1.Metadata{Labels: e.GetLabels(), Annotations: e.GetAnnotations()},
		Spec:     e.GetSpec(),
		Status:   &v1.ReplicaSetStatus{State: v1.ReplicaSet_SCALING, HealthStatus: v1.Health_UNHEALTHY},
	}
}

func updateReplicaSet(set *v1.ReplicaSet, event proto.Message) effect {
	s := set.GetStatus()
	switch e := event.(type) {
	case *v1.ReplicaSetUpdated:
		if e.GetSpec().Wanted() != set.GetSpec().Wanted() {
			s.State = v1.ReplicaSet_SCALING
		}
		set.Metadata.Labels, set.Metadata.Annotations, set.Spec = e.GetLabels(), e.GetAnnotations(), e.GetSpec()
	case *v1.ReplicaSetScaled:
		s.LastScaleTime = e.GetTime()
	case *v1.ReplicaSetRestarted:
		s.Restarts += uint64(e.GetCount())
	case *v1.ReplicaSetObserved:
		set.Status = e.GetStatus()
	case *v1.ReplicaSetDeleteRequested:
		s.State = v1.ReplicaSet_DELETING
	case *v1.ReplicaSetDeleted:
		return deleted
	default:
		return illegal
	}
	return updated
}

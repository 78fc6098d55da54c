package replicaset

import (
	"cmp"
	"maps"
	"slices"
	"strconv"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/roost/roost/commands/decide/executable"
	"github.com/roost/roost/commands/decision"
	"github.com/roost/roost/projections/views"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/syntax/names"
)

// setLabel is the label by which a set's replicas are selected.
const setLabel = "replicaset"

// One step touches so many replicas and makes so many bytes of them, at most.
const (
	maxStepReplicas = 100
	maxStepBytes    = 256 << 10
)

// reconcile takes one step. Its events wake the controller for the next, and the
// status is logged by a step that finds nothing else to do.
func (s subject) reconcile(plan *executable.Plan) decision.Outcome {
	switch missing := s.set.GetSpec().Wanted() - s.count(views.ActiveReplicas); {
	case s.deleting() && s.count(views.AllReplicas) == 0:
		return s.Record(&v1.ReplicaSetDeleted{})
	case s.deleting():
		for _, run := range first(s.state.Replicas(s.Ref, views.KeptReplicas), maxStepReplicas) {
			plan.Delete(run, false)
		}
	case missing > 0:
		return s.scaleUp(plan, min(missing, s.makeAtOnce()))
	case missing < 0:
		return s.scaleDown(plan, min(-missing, maxStepReplicas))
	default:
		s.restartDue(plan)
	}
	if len(plan.Facts) > 0 {
		return plan.Outcome
	}
	return s.observe()
}

func (s subject) count(group views.ReplicaGroup) int { return s.state.CountReplicas(s.Ref, group) }

func (s subject) makeAtOnce() int {
	return min(maxStepReplicas, max(1, maxStepBytes/(1+proto.Size(s.set.GetSpec().GetTemplate()))))
}

// scaleUp fills the gaps in the numbers first, since programs may share out work by them.
func (s subject) scaleUp(plan *executable.Plan, count int) decision.Outcome {
	taken := map[uint64]bool{}
	for _, run := range s.state.Replicas(s.Ref, views.ActiveReplicas) {
		taken[run.GetStatus().GetReplica().GetNumber()] = true
	}
	for number, added := uint64(1), 0; added < count; number++ {
		if !taken[number] {
			s.add(plan, &v1.Replica{Number: number})
			added++
		}
	}
	return plan.And(s.Ref, &v1.ReplicaSetScaled{Added: uint32(count), Time: timestamppb.New(s.Time)})
}

// scaleDown lets go of the least useful replicas, and of those the newest.
func (s subject) scaleDown(plan *executable.Plan, count int) decision.Outcome {
	active := s.state.Replicas(s.Ref, views.ActiveReplicas)
	slices.SortFunc(active, func(a, b *v1.Executable) int {
		return cmp.Or(cmp.Compare(usefulness(a), usefulness(b)), cmp.Compare(b.GetStatus().GetReplica().GetNumber(), a.GetStatus().GetReplica().GetNumber()))
	})
	for _, run := range first(active, count) {
		if s.set.GetSpec().GetStopOnScaleDown() {
			plan.Retire(run)
		} else {
			plan.Delete(run, false)
		}
	}
	return plan.And(s.Ref, &v1.ReplicaSetScaled{Removed: uint32(count), Time: timestamppb.New(s.Time)})
}

func usefulness(run *v1.Executable) int {
	switch status := run.GetStatus(); {
	case status.GetState().Ended() || run.GetSpec().GetStop():
		return 0
	case status.GetState() != v1.Executable_RUNNING:
		return 1
	case status.GetHealthStatus() != v1.Health_HEALTHY:
		return 2
	default:
		return 3
	}
}

// add makes a replica from the template as it is now.
func (s subject) add(plan *executable.Plan, replica *v1.Replica) {
	replica.Set = s.Ref.Name
	displayName := s.Ref.Name + "-" + strconv.FormatUint(replica.GetNumber(), 10)
	id := s.UID(kinds.Executable.Ref(s.Ref.Tenant, displayName))
	template := s.set.GetSpec().GetTemplate()
	created := &v1.ExecutableCreated{Spec: template.GetSpec(), Replica: replica, Labels: map[string]string{setLabel: s.Ref.Name}, Annotations: map[string]string{}}
	maps.Copy(created.GetLabels(), template.GetLabels())
	maps.Copy(created.GetAnnotations(), template.GetAnnotations())
	for key, value := range map[string]string{"replica-state": "active", "display-name": displayName, "replica-id": id, "replica-set-name": s.Ref.Name} {
		created.Annotations[views.ReplicaAnnotationPrefix+key] = value
	}
	plan.Create(kinds.Executable.Ref(s.Ref.Tenant, names.Generate(s.Ref.Name, id)), created)
}

func first(runs []*v1.Executable, count int) []*v1.Executable { return runs[:min(len(runs), count)] }

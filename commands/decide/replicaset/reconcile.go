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

// These bound one step: the replicas that it changes, and the bytes of the specs that it creates.
const (
	maxStepReplicas = 100
	maxStepBytes    = 256 << 10
)

// reconcile takes one step towards the spec. Its events make the controller ask for the next. A step that finds nothing else
// to do logs the status.
func (d decider) reconcile(plan *executable.Plan) decision.Outcome {
	switch missing := d.set.GetSpec().Wanted() - d.count(views.ActiveReplicas); {
	case d.deleting() && d.count(views.AllReplicas) == 0:
		return d.Record(&v1.ReplicaSetDeleted{})
	case d.deleting():
		for _, run := range first(d.state.Replicas(d.Ref, views.KeptReplicas), maxStepReplicas) {
			plan.Delete(run, false)
		}
	case missing > 0:
		return d.scaleUp(plan, min(missing, d.createsPerStep()))
	case missing < 0:
		return d.scaleDown(plan, min(-missing, maxStepReplicas))
	default:
		d.restartDue(plan)
	}
	if len(plan.Facts) > 0 {
		return plan.Outcome
	}
	return d.observe()
}

func (d decider) count(group views.ReplicaGroup) int { return d.state.CountReplicas(d.Ref, group) }

func (d decider) createsPerStep() int {
	return min(maxStepReplicas, max(1, maxStepBytes/(1+proto.Size(d.set.GetSpec().GetTemplate()))))
}

// scaleUp fills the gaps in the numbers first, since programs may share out work by them.
func (d decider) scaleUp(plan *executable.Plan, count int) decision.Outcome {
	taken := map[uint64]bool{}
	for _, run := range d.state.Replicas(d.Ref, views.ActiveReplicas) {
		taken[run.GetStatus().GetReplica().GetNumber()] = true
	}
	for number, added := uint64(1), 0; added < count; number++ {
		if !taken[number] {
			d.add(plan, &v1.Replica{Number: number})
			added++
		}
	}
	return plan.And(d.Ref, &v1.ReplicaSetScaled{Added: uint32(count), Time: timestamppb.New(d.Time)})
}

// scaleDown removes the least useful replicas, and among equals those with the highest numbers.
func (d decider) scaleDown(plan *executable.Plan, count int) decision.Outcome {
	active := d.state.Replicas(d.Ref, views.ActiveReplicas)
	slices.SortFunc(active, func(a, b *v1.Executable) int {
		return cmp.Or(
			cmp.Compare(usefulness(a), usefulness(b)),
			cmp.Compare(b.GetStatus().GetReplica().GetNumber(), a.GetStatus().GetReplica().GetNumber()),
		)
	})
	for _, run := range first(active, count) {
		if d.set.GetSpec().GetStopOnScaleDown() {
			plan.Retire(run)
		} else {
			plan.Delete(run, false)
		}
	}
	return plan.And(d.Ref, &v1.ReplicaSetScaled{Removed: uint32(count), Time: timestamppb.New(d.Time)})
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
func (d decider) add(plan *executable.Plan, replica *v1.Replica) {
	replica.Set = d.Ref.Name
	displayName := d.Ref.Name + "-" + strconv.FormatUint(replica.GetNumber(), 10)
	id := d.UID(kinds.Executable.Ref(d.Ref.Tenant, displayName))
	template := d.set.GetSpec().GetTemplate()
	created := &v1.ExecutableCreated{
		Spec: template.GetSpec(), Replica: replica,
		Labels: map[string]string{setLabel: d.Ref.Name}, Annotations: map[string]string{},
	}
	maps.Copy(created.GetLabels(), template.GetLabels())
	maps.Copy(created.GetAnnotations(), template.GetAnnotations())
	own := map[string]string{"replica-state": "active", "display-name": displayName, "replica-id": id, "replica-set-name": d.Ref.Name}
	for key, value := range own {
		created.Annotations[views.ReplicaAnnotationPrefix+key] = value
	}
	plan.Create(kinds.Executable.Ref(d.Ref.Tenant, names.Generate(d.Ref.Name, id)), created)
}

func first(runs []*v1.Executable, count int) []*v1.Executable { return runs[:min(len(runs), count)] }

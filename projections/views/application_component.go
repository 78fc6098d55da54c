package views

import (
	"crypto/sha256"
	"fmt"
	"strings"

	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/syntax/selector"
)

// memberStatus is how a component stands, as far as that follows from its own events.
type memberStatus struct {
	state  v1.Application_State
	reason string
	// depends names what else decides how it stands. Components that agree in this and in their
	// state are counted together, so that a change of a worker touches none of them.
	depends dependency
}

type dependency string

const (
	// A worker's name follows.
	dependsOnWorker dependency = "worker/"
	// A digest of what the actor asks of a worker follows.
	dependsOnPlacement dependency = "asleep/"
	dependsOnReplicas  dependency = "replicas"
	// An application that is stale makes its parent so.
	dependsOnStale dependency = "stale"
)

func (d dependency) worker() (name string, _ bool) {
	return strings.CutPrefix(string(d), string(dependsOnWorker))
}

func (d dependency) asleep() bool { return strings.HasPrefix(string(d), string(dependsOnPlacement)) }

func ready(reason string) memberStatus {
	return memberStatus{state: v1.Application_READY, reason: reason}
}
func progressing(reason string) memberStatus {
	return memberStatus{state: v1.Application_PROGRESSING, reason: reason}
}
func failed(reason string) memberStatus {
	return memberStatus{state: v1.Application_FAILED, reason: reason}
}

func (st memberStatus) on(worker string) memberStatus {
	if worker != "" {
		st.depends = dependsOnWorker + dependency(worker)
	}
	return st
}

// memberStatusOf takes nil for a component that does not exist.
func (s State) memberStatusOf(object kinds.Object) memberStatus {
	switch o := object.(type) {
	case *v1.Actor:
		return actorMemberStatus(o)
	case *v1.Executable:
		return runMemberStatus(o.GetStatus())
	case *v1.ReplicaSet:
		st := s.replicaSetMemberStatus(o)
		st.depends = dependsOnReplicas
		return st
	case *v1.Pool:
		return poolMemberStatus(o.GetStatus())
	case *v1.Application:
		return childMemberStatus(o.GetStatus())
	}
	return progressing("Missing")
}

// actorMemberStatus has an actor stay ready while it falls asleep and wakes, since requests wait for that.
func actorMemberStatus(actor *v1.Actor) memberStatus {
	status := actor.GetStatus()
	switch state := status.GetState(); {
	case state == v1.Actor_DELETING:
		return progressing("Deleting").on(status.GetWorker())
	case state == v1.Actor_CRASHED || status.GetCrashCause() != v1.ActorCrashed_CAUSE_UNSPECIFIED:
		return failed("Crashed")
	case state == v1.Actor_SUSPENDED:
		st := ready("Asleep")
		st.depends = dependsOnPlacement + placementDigest(actor)
		return st
	case state == v1.Actor_RESUMING && status.GetCrashes() > 0:
		return progressing("Restarting").on(status.GetWorker())
	case state == v1.Actor_RESUMING:
		return ready("Waking").on(status.GetWorker())
	case state == v1.Actor_RUNNING:
		return healthMemberStatus(status.GetHealthStatus()).on(status.GetWorker())
	default:
		return ready("Asleep").on(status.GetWorker())
	}
}

// placementDigest covers all of an actor that a WakeCheck may look at.
func placementDigest(actor *v1.Actor) dependency {
	spec, status := actor.GetSpec(), actor.GetStatus()
	needs := fmt.Appendln(nil, spec.GetTemplate(), selector.OfWorkers(spec.GetWorkerSelector()),
		status.GetVolumeWorker(), status.GetVolumesContested())
	for _, volume := range status.GetVolumes() {
		needs = fmt.Appendln(needs, volume.GetState(), volume.GetShared())
	}
	sum := sha256.Sum256(needs)
	return dependency(fmt.Sprintf("%x", sum[:12]))
}

func healthMemberStatus(health v1.Health_Status) memberStatus {
	switch health {
	case v1.Health_UNHEALTHY:
		return progressing("Unhealthy")
	case v1.Health_CAUTION:
		return progressing("NotYetHealthy")
	default:
		return ready("Running")
	}
}

const completed = "Completed"

func runMemberStatus(status *v1.ExecutableStatus) memberStatus {
	switch state := status.GetState(); {
	case status.GetDeleting():
		return progressing("Deleting")
	case state == v1.Executable_FAILED_TO_START:
		return failed("FailedToStart")
	case state == v1.Executable_UNKNOWN:
		return failed("Lost")
	case status.Failed():
		return failed("Exited")
	case state == v1.Executable_FINISHED:
		return ready(completed)
	case state == v1.Executable_TERMINATED:
		return progressing("Stopped")
	case state == v1.Executable_RUNNING:
		return healthMemberStatus(status.GetHealthStatus()).on(status.GetWorker())
	case state == v1.Executable_STOPPING:
		return progressing("Stopping").on(status.GetWorker())
	default:
		return progressing("Starting").on(status.GetWorker())
	}
}

// replicaSetMemberStatus goes by the replicas themselves, since the set's status follows them only in a later commit.
func (s State) replicaSetMemberStatus(set *v1.ReplicaSet) memberStatus {
	switch ref := kinds.RefOf(set); {
	case set.GetStatus().GetState() == v1.ReplicaSet_DELETING:
		return progressing("Deleting")
	case s.CountReplicas(ref, failedReplicas) > 0:
		return failed("ReplicaFailed")
	case s.CountReplicas(ref, HealthyReplicas) < set.GetSpec().Wanted():
		return progressing("WaitingForReplicas")
	default:
		return ready("Running")
	}
}

func poolMemberStatus(status *v1.PoolStatus) memberStatus {
	switch {
	case status.GetState() == v1.Pool_DELETING:
		return progressing("Deleting")
	case status.GetConfigError() != "":
		return failed("ConfigRejected")
	case strings.HasPrefix(status.GetWarning(), v1.ChoresFail):
		return failed("ChoresFail")
	case status.GetWarning() != "":
		return progressing("Stalled")
	default:
		return ready("Active")
	}
}

func childMemberStatus(status *v1.ApplicationStatus) memberStatus {
	st := memberStatus{state: status.GetState(), reason: status.GetReason()}
	if st.state == v1.Application_ORPHANED {
		st = progressing("Orphaned")
	}
	if status.GetStale() {
		st.depends = dependsOnStale
	}
	return st
}

// explain says why a component that is not ready stands as it does.
func (s State) explain(ref kinds.Ref, object kinds.Object) string {
	if object == nil {
		return "it does not exist"
	}
	state, message := ref.Kind.Status(object)
	var health v1.Health_Status
	switch o := object.(type) {
	case *v1.Application, *v1.Pool:
		if message != "" {
			return message
		}
	case *v1.ReplicaSet:
		if o.GetStatus().GetState() != v1.ReplicaSet_DELETING {
			return s.explainSet(ref, o)
		}
	case *v1.Actor:
		health = o.GetStatus().GetHealthStatus()
	case *v1.Executable:
		health = o.GetStatus().GetHealthStatus()
	}
	text := "it is " + state
	if state == v1.Executable_RUNNING.String() {
		text += ", and its health is " + health.String()
	}
	if message != "" {
		text += ": " + message
	}
	return text
}

func (s State) explainSet(ref kinds.Ref, set *v1.ReplicaSet) string {
	for _, replica := range s.Indexed(kinds.Executable, inGroup(ref.Tenant, ref.Name, failedReplicas)) {
		status := s.Executable(replica.Tenant, replica.Name).GetStatus()
		return fmt.Sprintf("replica %q is %s: %s", replica.Name, status.GetState(), status.GetMessage())
	}
	return fmt.Sprintf("%d of %d replicas are healthy", s.CountReplicas(ref, HealthyReplicas), set.GetSpec().Wanted())
}

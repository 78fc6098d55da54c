package actor

import (
	"google.golang.org/protobuf/proto"

	"github.com/roost/roost/commands/decision"
	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
)

// report returns ABORTED for a report that is late or repeated. The worker then
// learns what is wanted now from the actor's changes.
func (p Policy) report(s subject, request *v1.ReportActorRequest) (decision.Outcome, error) {
	current := request.GetUid() == s.actor.GetMetadata().GetUid() && request.GetAttempt() == s.status.GetAttempt() && s.status.GetWorker() != ""
	switch state := s.status.GetState(); {
	case !current:
	case request.GetStarted() != nil && state == v1.Actor_RESUMING:
		return s.Record(request.GetStarted()), nil
	case request.GetProbed() != nil && state == v1.Actor_RUNNING:
		return s.probed(request.GetProbed()), nil
	case request.GetIdle() != nil && state == v1.Actor_RUNNING:
		return s.startSuspend(&v1.ActorSuspendRequested{Idle: true}), nil
	case request.GetStopped() != nil && state == v1.Actor_SUSPENDING:
		return p.finishSuspend(s, request.GetStopped())
	case request.GetCrashed() != nil && state != v1.Actor_DELETING:
		return s.Record(request.GetCrashed()), nil
	case request.GetReleased() != nil && state == v1.Actor_DELETING:
		return s.finishDelete(decision.Outcome{}), nil
	}
	return decision.Outcome{}, apierr.New(v1.Error_ABORTED, "the report on attempt %d is stale: %s is %s on attempt %d",
		request.GetAttempt(), s.Ref, s.status.GetState(), s.status.GetAttempt())
}

func (s subject) probed(probes *v1.ProbeResults) decision.Outcome {
	if proto.Equal(probes, &v1.ProbeResults{Results: s.status.GetHealthProbeResults(), HealthStatus: s.status.GetHealthStatus()}) {
		return decision.Outcome{}
	}
	return s.Record(&v1.ActorProbed{Probes: probes})
}

func (p Policy) finishSuspend(s subject, stopped *v1.ReportActorRequest_Stopped) (decision.Outcome, error) {
	name, tenant, template := s.status.GetPendingSnapshot(), s.Ref.Tenant, s.actor.GetSpec().GetTemplate()
	if name == "" {
		return s.Record(&v1.ActorSuspended{}), nil
	}
	if stopped.GetContent() == nil {
		return decision.Outcome{}, apierr.Invalid("stopped.content", "is required, since %s has data to save", s.Ref)
	}
	kept := s.status.GetSnapshots()
	expired := kept[:max(0, len(kept)+1-max(p.KeepSnapshots, 1))]
	outcome := decision.Outcome{}.And(kinds.Snapshot.Ref(tenant, name), &v1.SnapshotCreated{Spec: &v1.SnapshotSpec{
		Actor: s.Ref.Name, ActorUid: s.actor.GetMetadata().GetUid(),
		Template: template, TemplateUid: s.state.Template(tenant, template).GetMetadata().GetUid(),
		Area: s.state.Tenant(tenant).GetMetadata().GetUid(), Content: stopped.GetContent(),
	}})
	return s.expire(outcome.And(s.Ref, &v1.ActorSuspended{Snapshot: name, ExpiredSnapshots: expired, Killed: stopped.GetKilled()}), expired), nil
}

package actor

import (
	"context"

	"go.uber.org/zap"

	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/workers/protocol/report"
)

// report sends an outcome for the attempt that the actor has in the given state. It retries until the server
// has answered or ctx ends. A report that the server drops as stale is no error.
func (m *Manager) report(ctx context.Context, actor *v1.Actor, outcome *v1.ReportActorRequest) error {
	outcome.Name, outcome.Uid = actor.GetMetadata().GetName(), actor.GetMetadata().GetUid()
	outcome.Attempt = actor.GetStatus().GetAttempt()
	return report.Deliver(ctx, m.config.Server, kinds.RefOf(actor), outcome)
}

// reportOrLog is report for a runner that can do nothing about a refusal.
func (r *runner) reportOrLog(ctx context.Context, actor *v1.Actor, outcome *v1.ReportActorRequest) {
	if err := r.manager.report(ctx, actor, outcome); err != nil && ctx.Err() == nil {
		r.logger.Error("a report was refused", zap.Error(err))
	}
}

func startedReport(started *v1.ActorStarted) *v1.ReportActorRequest {
	return &v1.ReportActorRequest{Outcome: &v1.ReportActorRequest_Started{Started: started}}
}

func probedReport(results *v1.ProbeResults) *v1.ReportActorRequest {
	return &v1.ReportActorRequest{Outcome: &v1.ReportActorRequest_Probed{Probed: results}}
}

// idleReport asks the server to pause the actor, or else to suspend it.
func idleReport(cause v1.Sleep_Cause, pause bool) *v1.ReportActorRequest {
	return &v1.ReportActorRequest{Outcome: &v1.ReportActorRequest_Idle_{Idle: &v1.ReportActorRequest_Idle{Cause: cause, Pause: pause}}}
}

func pausedReport() *v1.ReportActorRequest {
	return &v1.ReportActorRequest{Outcome: &v1.ReportActorRequest_Paused{Paused: &v1.ActorPaused{}}}
}

func releasedReport() *v1.ReportActorRequest {
	return &v1.ReportActorRequest{Outcome: &v1.ReportActorRequest_Released_{Released: &v1.ReportActorRequest_Released{}}}
}

func takenOverReport() *v1.ReportActorRequest {
	return &v1.ReportActorRequest{Outcome: &v1.ReportActorRequest_TakenOver{TakenOver: true}}
}

// abandonedReport gives up a resume without counting it as a crash.
func abandonedReport(cause error) *v1.ReportActorRequest {
	abandoned := &v1.ActorResumeAbandoned{Message: report.Cause(apierr.From(cause).GetMessage())}
	return &v1.ReportActorRequest{Outcome: &v1.ReportActorRequest_Abandoned{Abandoned: abandoned}}
}

func crashedReport(code v1.Error_Code, cause v1.ActorCrashed_Cause, message string) *v1.ReportActorRequest {
	crashed := &v1.ActorCrashed{Code: code, Cause: cause, Message: report.Cause(message)}
	return &v1.ReportActorRequest{Outcome: &v1.ReportActorRequest_Crashed{Crashed: crashed}}
}

// workerRestartedReport is the crash of a program that has not survived the agent before this one.
func workerRestartedReport() *v1.ReportActorRequest {
	return crashedReport(v1.Error_ABORTED, v1.ActorCrashed_WORKER_RESTARTED,
		"the worker stopped abruptly, and the program with it; what that had written to its data directory is not lost")
}

// snapshottedReport is about a snapshot that was taken without a suspend, or about why it was not.
func (m *Manager) snapshottedReport(name string, content *v1.SnapshotContent, err error) *v1.ReportActorRequest {
	result := &v1.ReportActorRequest_Snapshotted{Snapshot: name, Content: content}
	if err != nil {
		failure := apierr.From(m.snapshotError("saving its state", err))
		result.Content = nil
		result.Failure = &v1.Error{Code: failure.GetCode(), Message: report.Cause(failure.GetMessage())}
	}
	return &v1.ReportActorRequest{Outcome: &v1.ReportActorRequest_Snapshotted_{Snapshotted: result}}
}

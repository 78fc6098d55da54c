package executable

import (
	"cmp"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/roost/roost/projections/views"
	"github.com/roost/roost/proto/apierr"
	v1 "github.com/roost/roost/proto/roost/v1"
)

// report records what a worker says of a run. It returns ABORTED for a report that is late, repeated or against the life
// cycle; the worker then learns from the run's changes what it should do.
func report(p *Plan, run *v1.Executable, request *v1.ReportExecutableRequest) error {
	status := run.GetStatus()
	current := request.GetUid() == run.GetMetadata().GetUid() && request.GetAttempt() == status.GetAttempt() && status.GetWorker() != ""
	event := p.eventOf(run, request)
	if !current || event == nil || !views.ExecutableAllows(status.GetState(), event) {
		return apierr.New(v1.Error_ABORTED, "the report on attempt %d is stale: %s is %s on attempt %d",
			request.GetAttempt(), p.stamp.Ref, status.GetState(), status.GetAttempt())
	}
	p.record(p.stamp.Ref, event)
	if request.GetStarted() != nil && run.GetSpec().GetStop() {
		p.record(p.stamp.Ref, &v1.ExecutableStopping{})
	}
	return nil
}

// eventOf returns nil for a report that says nothing new of a run in this state.
func (p *Plan) eventOf(run *v1.Executable, request *v1.ReportExecutableRequest) proto.Message {
	status := run.GetStatus()
	state := status.GetState()
	switch {
	case state.Ended() && request.GetReleased() != nil && status.GetDeleting():
		return &v1.ExecutableDeleted{}
	case state.Ended():
		return nil // an end is never revised
	case request.GetWaiting() != nil && state == v1.Executable_PENDING && request.GetWaiting().GetMessage() != status.GetMessage():
		return request.GetWaiting()
	case request.GetStarting() != nil:
		return request.GetStarting()
	case request.GetStarted() != nil:
		return &v1.ExecutableStarted{Launch: request.GetStarted()}
	case request.GetProbed() != nil && state == v1.Executable_RUNNING && !proto.Equal(request.GetProbed(), probesOf(status)):
		return &v1.ExecutableProbed{Probes: request.GetProbed()}
	case request.GetProcessChanged() != nil && state == v1.Executable_RUNNING && request.GetProcessChanged().GetPid() != status.GetPid():
		return request.GetProcessChanged()
	case request.GetFailedToStart() != nil:
		return &v1.ExecutableFailedToStart{Ending: p.complete(run, request.GetFailedToStart())}
	case request.GetLost() != nil:
		return &v1.ExecutableLost{Ending: p.complete(run, request.GetLost())}
	case request.GetExited() != nil:
		return p.exit(run, request.GetExited())
	}
	return nil
}

func (p *Plan) exit(run *v1.Executable, exited *v1.ReportExecutableRequest_Exited) proto.Message {
	ending := p.complete(run, exited.GetEnding())
	switch {
	case exited.GetStopped():
		ending.Interrupted = !run.GetSpec().GetStop()
		return &v1.ExecutableTerminated{Ending: ending}
	case run.GetStatus().GetState() == v1.Executable_STARTING:
		return &v1.ExecutableFinished{Ending: ending, Launch: exited.GetLaunch()}
	default:
		return &v1.ExecutableFinished{Ending: ending}
	}
}

// complete adds to a worker's report of an end what only the server knows.
func (p *Plan) complete(run *v1.Executable, reported *v1.Ending) *v1.Ending {
	ending := proto.CloneOf(cmp.Or(reported, &v1.Ending{}))
	ending.Time, ending.CollectTime = cmp.Or(ending.GetTime(), timestamppb.New(p.stamp.Time)), p.collectTime(run)
	return ending
}

func probesOf(status *v1.ExecutableStatus) *v1.ProbeResults {
	return &v1.ProbeResults{Results: status.GetHealthProbeResults(), HealthStatus: status.GetHealthStatus()}
}

package agent

import (
	"errors"
	"fmt"

	"go.uber.org/zap"

	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/workers/protocol/report"
	"github.com/roost/roost/workers/runtime/launch"
)

// begin returns the run's program, adopted or launched, or nil if there will be none.
func (k *keeper) begin() *launch.Run {
	current := k.current()
	state := current.GetStatus().GetState()
	if state == v1.Executable_UNKNOWN {
		if err := k.agent.launcher.EndLeftovers(k.gentle, k.order(current), true); err != nil {
			k.logger().Warn("an executable that the log has given up may still run", zap.Error(err))
		}
	}
	if k.origin == fresh || state.Ended() {
		return k.launch()
	}
	run, err := k.agent.launcher.Adopt(k.confidentialOrder(current))
	switch {
	case err == nil:
		k.logs.Notef("the worker has restarted, and has taken the run over")
		return run
	case errors.Is(err, launch.ErrNoRecord) && state == v1.Executable_STARTING && k.origin == afterRestart:
		k.origin = fresh
		return k.launch()
	}
	k.lose(err)
	return nil
}

func (k *keeper) launch() *launch.Run {
	defer k.peers.close()
	run, current := k.prepare()
	if run == nil {
		return nil
	}
	if err := run.Start(k.wanted); err != nil {
		if run.Close(); k.wanted.Err() != nil {
			err = fmt.Errorf("stopped before it could be launched: %w", err)
		}
		k.fail(current, err)
		return nil
	}
	k.logs.Notef("started as %s with the id %s", run.Launch().GetExecutionType(), run.Launch().GetExecutionId())
	return run
}

// prepare returns once the log says STARTING of the spec that it has settled. So a
// run that is stopped or changed while PENDING is never launched as it was.
func (k *keeper) prepare() (run *launch.Run, preparedFor *v1.Executable) {
	for first := true; first || k.awaitChange(); first = false {
		current := k.current()
		status := current.GetStatus()
		if status.GetState() == v1.Executable_STARTING && run != nil && status.GetAttempt() == preparedFor.GetStatus().GetAttempt() {
			return run, preparedFor
		}
		run.Close()
		if status.GetState().Ended() {
			return nil, nil
		}
		var err error
		run, err = k.agent.launcher.Prepare(k.confidentialOrder(current))
		preparedFor = current
		switch pending := status.GetState() == v1.Executable_PENDING; {
		case err == nil && !pending:
			return run, current
		case err == nil:
			k.report(current, &v1.ReportExecutableRequest{Outcome: &v1.ReportExecutableRequest_Starting{Starting: &v1.ExecutableStarting{}}})
		case !awaitsPeer(err) || !pending:
			k.fail(current, err)
		case err.Error() != status.GetMessage():
			k.logs.Notef("%v", err)
			k.report(current, &v1.ReportExecutableRequest{Outcome: &v1.ReportExecutableRequest_Waiting{Waiting: &v1.ExecutableWaiting{Message: err.Error()}}})
		}
	}
	run.Close()
	return nil, nil
}

func (k *keeper) fail(run *v1.Executable, cause error) {
	k.logs.Notef("failed to start: %v", cause)
	ending := &v1.Ending{Message: report.Cause(cause.Error()), Interrupted: k.agent.staying.Err() != nil}
	k.report(run, &v1.ReportExecutableRequest{Outcome: &v1.ReportExecutableRequest_FailedToStart{FailedToStart: ending}})
}

func (k *keeper) lose(cause error) {
	k.logs.Notef("lost: %v", cause)
	k.report(k.current(), &v1.ReportExecutableRequest{Outcome: &v1.ReportExecutableRequest_Lost{Lost: &v1.Ending{Message: report.Cause(cause.Error())}}})
}

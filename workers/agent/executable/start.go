package executable

import (
	"errors"
	"fmt"

	"go.uber.org/zap"

	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/workers/agent/node"
	"github.com/roost/roost/workers/protocol/report"
	"github.com/roost/roost/workers/runtime/launch"
)

// start returns the executable's program, adopted or launched, or nil if there will be none.
func (r *runner) start() node.Run {
	current := r.current()
	state := current.GetStatus().GetState()
	if state == v1.Executable_UNKNOWN {
		if err := r.node.Launcher.EndLeftovers(r.graceful, r.launchOptions(current), true); err != nil {
			r.logger().Warn("an executable that the log has given up may still run", zap.Error(err))
		}
	}
	if r.origin == Fresh || state.Ended() {
		return r.launch()
	}
	run, err := r.node.Launcher.Adopt(r.launchOptionsWithSecrets(current))
	switch {
	case err == nil:
		r.logs.Notef("the worker has restarted, and has taken the run over")
		return run
	case errors.Is(err, launch.ErrNoRecord) && state == v1.Executable_STARTING && r.origin == AfterRestart:
		r.origin = Fresh // the earlier agent did not get as far as the launch
		return r.launch()
	}
	r.reportLost(err)
	return nil
}

// launch returns nil if the executable has ended, or fails to start.
func (r *runner) launch() node.Run {
	defer r.peers.Close()
	run, current := r.prepare()
	if run == nil {
		return nil
	}
	if err := run.Start(r.launching); err != nil {
		run.Close()
		if r.launching.Err() != nil {
			err = fmt.Errorf("stopped before it could be launched: %w", err)
		}
		r.reportFailedStart(current, err)
		return nil
	}
	r.logs.Notef("started as %s with the id %s", run.Launch().GetExecutionType(), run.Launch().GetExecutionId())
	return run
}

// prepare resolves the spec, and returns once the server has logged STARTING for the same attempt. So an executable
// that is stopped or changed while PENDING is never launched as it was. The run is nil if nothing is to be launched.
func (r *runner) prepare() (run node.Run, preparedFor *v1.Executable) {
	for {
		current := r.current()
		status := current.GetStatus()
		if run != nil {
			if status.GetState() == v1.Executable_STARTING && status.GetAttempt() == preparedFor.GetStatus().GetAttempt() {
				return run, preparedFor
			}
			run.Close()
		}
		if status.GetState().Ended() {
			return nil, nil
		}
		var err error
		run, err = r.node.Launcher.Prepare(r.launchOptionsWithSecrets(current))
		preparedFor = current
		switch pending := status.GetState() == v1.Executable_PENDING; {
		case err == nil && !pending:
			return run, current
		case err == nil:
			r.report(current, &v1.ReportExecutableRequest{Outcome: &v1.ReportExecutableRequest_Starting{Starting: &v1.ExecutableStarting{}}})
		case !node.AwaitsPeer(err) || !pending:
			r.reportFailedStart(current, err)
		case err.Error() != status.GetMessage(): // the server has not heard what it waits for
			r.logs.Notef("%v", err)
			waiting := &v1.ExecutableWaiting{Message: err.Error()}
			r.report(current, &v1.ReportExecutableRequest{Outcome: &v1.ReportExecutableRequest_Waiting{Waiting: waiting}})
		}
		if !r.awaitChange() {
			break
		}
	}
	if run != nil {
		run.Close()
	}
	return nil, nil
}

func (r *runner) launchOptions(executable *v1.Executable) launch.Input {
	r.manager.mu.RLock()
	defer r.manager.mu.RUnlock()
	return launch.Input{
		Spec:      executable.GetSpec(),
		Metadata:  executable.GetMetadata(),
		Replica:   executable.GetStatus().GetReplica().GetNumber(),
		Host:      r.manager.host,
		Folder:    r.folder,
		Logs:      r.logs,
		Peer:      r.peers.Find,
		Cancelled: func() bool { return r.current().GetStatus().GetDeleting() },

		SandboxOptions: launch.SandboxOptions{Limits: executable.GetStatus().GetLimits()},
	}
}

// launchOptionsWithSecrets is for a program that is to be launched or adopted.
func (r *runner) launchOptionsWithSecrets(executable *v1.Executable) launch.Input {
	options := r.launchOptions(executable)
	secrets, err := r.manager.server.Secrets(r.manager.serving, kinds.RefOf(executable), r.uid)
	if err != nil {
		secrets = &v1.Confidences{Fault: "its secrets could not be fetched: " + err.Error()}
	}
	options.Secrets = secrets
	return options
}

func (r *runner) reportFailedStart(basis *v1.Executable, cause error) {
	r.logs.Notef("failed to start: %v", cause)
	ending := &v1.Ending{Message: report.Cause(cause.Error()), Interrupted: r.shuttingDown()}
	r.report(basis, &v1.ReportExecutableRequest{Outcome: &v1.ReportExecutableRequest_FailedToStart{FailedToStart: ending}})
}

// reportLost says that the worker cannot tell what has become of the program.
func (r *runner) reportLost(cause error) {
	r.logs.Notef("lost: %v", cause)
	ending := &v1.Ending{Message: report.Cause(cause.Error())}
	r.report(r.current(), &v1.ReportExecutableRequest{Outcome: &v1.ReportExecutableRequest_Lost{Lost: ending}})
}

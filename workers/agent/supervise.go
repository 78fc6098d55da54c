package agent

import (
	"fmt"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/sys/disk"
	"github.com/roost/roost/workers/protocol/report"
	"github.com/roost/roost/workers/runtime/launch"
	"github.com/roost/roost/workers/runtime/probe"
	"github.com/roost/roost/workers/runtime/process"
)

// supervise sees a program through to the report of its end.
func (k *keeper) supervise(run *launch.Run) {
	defer run.Close()
	k.agent.mu.Lock()
	k.run = run
	k.agent.mu.Unlock()

	current, adopted := k.current(), k.origin != fresh
	goneAlready := run.HasExited()
	if current.GetStatus().GetState() == v1.Executable_STARTING && !goneAlready {
		k.report(current, &v1.ReportExecutableRequest{Outcome: &v1.ReportExecutableRequest_Started{Started: run.Launch()}})
	}
	if !goneAlready {
		run.ForgetEnvironment()
		k.agent.guardDisk(run, k.order(current))
	}
	// stopped is how the program came to be stopped, or empty if it ended by itself.
	var stopped string
	switch {
	case goneAlready && adopted && current.GetStatus().GetState() == v1.Executable_STOPPING:
		stopped = "was stopped, and "
	case goneAlready:
	case adopted && run.Severed() != "":
		stopped = "lost " + run.Severed() + " when the worker restarted, so it was stopped, and "
	default:
		stopped = k.watch(run)
	}

	current = k.current()
	killed, err := run.Stop(k.gentle, process.Stop{Grace: run.Grace(), Interrupt: current.GetStatus().GetStopMethod().GetInterrupt()})
	if err != nil {
		k.lose(err)
		return
	}
	exit := run.Exit()
	message := "the program " + stopped + exit.String()
	switch {
	case goneAlready && adopted && exit.Code == nil:
		message = "the program ended while its worker was down, so its exit code is not known"
	case (killed || run.Strays() > 0) && stopped == "":
		message += ", and left processes that were then stopped; a daemon has to stay in the foreground"
	case killed && k.gentle.Err() == nil:
		message += "; SIGKILL was needed after " + run.Grace().String()
	}
	if lost := run.LostOutput(); lost > 0 {
		message += fmt.Sprintf("; %d bytes of its output are lost", lost)
	}
	k.logs.Notef("%s", message)
	k.report(current, &v1.ReportExecutableRequest{Outcome: &v1.ReportExecutableRequest_Exited_{Exited: &v1.ReportExecutableRequest_Exited{
		Stopped: stopped != "", Launch: run.Launch(),
		Ending: &v1.Ending{
			Message: report.Cause(message), Time: timestamppb.New(exit.Time.Truncate(time.Microsecond)),
			ExitCode: exit.Code, ExitSignal: int32(exit.Signal), LostOutputBytes: run.LostOutput(), LogBytes: disk.Usage(k.folder),
		},
	}}})
}

// watch reports on a running program until it ends, or until it has to be stopped.
func (k *keeper) watch(run *launch.Run) (stopped string) {
	current := k.current()
	probes := probe.Start(probe.Config{Probes: current.GetSpec().GetHealthProbes(), Target: run, Known: current.GetStatus().GetHealthProbeResults()})
	defer probes.Stop()
	for ; !run.HasExited(); current = k.current() {
		// It has ended in the log if this worker was taken for lost.
		if current.GetSpec().GetStop() || current.GetStatus().GetState().Ended() {
			return "was stopped, and "
		}
		if k.agent.staying.Err() != nil {
			return "was stopped by its worker's shutdown, and "
		}
		select {
		case <-run.Exited():
		case <-k.wake:
		case <-k.agent.staying.Done():
		case <-probes.Changed():
			k.report(current, &v1.ReportExecutableRequest{Outcome: &v1.ReportExecutableRequest_Probed{Probed: probes.Results()}})
		case <-run.Restarted():
			k.report(current, &v1.ReportExecutableRequest{Outcome: &v1.ReportExecutableRequest_ProcessChanged{ProcessChanged: &v1.ExecutableProcessChanged{Pid: run.Pid()}}})
		}
	}
	return ""
}

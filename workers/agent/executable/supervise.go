package executable

import (
	"fmt"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/sys/disk"
	"github.com/roost/roost/workers/agent/node"
	"github.com/roost/roost/workers/protocol/report"
	"github.com/roost/roost/workers/runtime/probe"
	"github.com/roost/roost/workers/runtime/process"
)

// supervise follows a program from its start to the report of its end.
func (r *runner) supervise(run node.Run) {
	defer run.Close()
	r.manager.mu.Lock()
	r.run = run
	r.manager.mu.Unlock()

	current, adopted := r.current(), r.origin != Fresh
	exitedAlready := run.HasExited()
	if !exitedAlready {
		if current.GetStatus().GetState() == v1.Executable_STARTING {
			r.report(current, &v1.ReportExecutableRequest{Outcome: &v1.ReportExecutableRequest_Started{Started: run.Launch()}})
		}
		run.ForgetEnvironment()
		r.node.GuardDisk(run, r.launchOptions(current))
	}
	// whyStopped is part of the message about the program's end. It is empty if the program ended by itself.
	var whyStopped string
	switch {
	case exitedAlready && adopted && current.GetStatus().GetState() == v1.Executable_STOPPING:
		whyStopped = "was stopped, and "
	case exitedAlready:
	case adopted && run.Severed() != "":
		whyStopped = "lost " + run.Severed() + " when the worker restarted, so it was stopped, and "
	default:
		whyStopped = r.watch(run)
	}
	r.stop(run, whyStopped, exitedAlready && adopted)
}

// watch reports on a running program until it ends or has to be stopped. In the second case it says why.
func (r *runner) watch(run node.Run) (whyStopped string) {
	current := r.current()
	probes := probe.Start(probe.Config{
		Probes: current.GetSpec().GetHealthProbes(), Target: run, Known: current.GetStatus().GetHealthProbeResults(),
	})
	defer probes.Stop()
	for ; !run.HasExited(); current = r.current() {
		// The server has ended the executable by itself if it took this worker for lost.
		if current.GetSpec().GetStop() || current.GetStatus().GetState().Ended() {
			return "was stopped, and "
		}
		if r.shuttingDown() {
			return "was stopped by its worker's shutdown, and "
		}
		select {
		case <-run.Exited():
		case <-r.changed:
		case <-r.manager.serving.Done():
		case <-probes.Changed():
			r.report(current, &v1.ReportExecutableRequest{Outcome: &v1.ReportExecutableRequest_Probed{Probed: probes.Results()}})
		case <-run.Restarted():
			changed := &v1.ExecutableProcessChanged{Pid: run.Pid()}
			r.report(current, &v1.ReportExecutableRequest{Outcome: &v1.ReportExecutableRequest_ProcessChanged{ProcessChanged: changed}})
		}
	}
	return ""
}

// stop ends the program, or what is left of it after its exit, and reports how it ended.
func (r *runner) stop(run node.Run, whyStopped string, exitedWhileDown bool) {
	current := r.current()
	killed, err := run.Stop(r.graceful, process.Stop{Grace: run.Grace(), Interrupt: current.GetStatus().GetStopMethod().GetInterrupt()})
	if err != nil {
		r.reportLost(err)
		return
	}
	exit := run.Exit()
	message := "the program " + whyStopped + exit.String()
	switch {
	case exitedWhileDown && exit.Code == nil:
		message = "the program ended while its worker was down, so its exit code is not known"
	case (killed || run.Strays() > 0) && whyStopped == "":
		message += ", and left processes that were then stopped; a daemon has to stay in the foreground"
	case killed && r.graceful.Err() == nil:
		message += "; SIGKILL was needed after " + run.Grace().String()
	}
	if lost := run.LostOutput(); lost > 0 {
		message += fmt.Sprintf("; %d bytes of its output are lost", lost)
	}
	r.logs.Notef("%s", message)
	exited := &v1.ReportExecutableRequest_Exited{
		Stopped: whyStopped != "",
		Launch:  run.Launch(),
		Ending: &v1.Ending{
			Message:         report.Cause(message),
			Time:            timestamppb.New(exit.Time.Truncate(time.Microsecond)),
			ExitCode:        exit.Code,
			ExitSignal:      int32(exit.Signal),
			LostOutputBytes: run.LostOutput(),
			LogBytes:        disk.Usage(r.folder),
		},
	}
	r.report(current, &v1.ReportExecutableRequest{Outcome: &v1.ReportExecutableRequest_Exited_{Exited: exited}})
}

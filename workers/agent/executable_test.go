package agent

import (
	"testing"
	"time"

	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/workers/runtime/process"
)

func (w *world) wantExecutable(uid string, state v1.Executable_State) (message string) {
	w.t.Helper()
	var got v1.Executable_State
	w.onExecutable(uid, func(e *modelExecutable) { got, message = e.GetStatus().GetState(), e.GetStatus().GetMessage() })
	want(w, "the state of "+uid, got, state)
	return message
}

func TestAnExecutableWaitsForItsPeerAndTakesItsNewestSpec(t *testing.T) {
	inWorld(t, 1, func(w *world) {
		w.createExecutable("waits", needsPeer)
		w.createExecutable("stopped", needsPeer)
		w.pass(time.Minute)
		w.wantText(w.wantExecutable("waits", v1.Executable_PENDING), "waiting for peer")
		w.onExecutable("waits", (*modelExecutable).update)
		w.onExecutable("stopped", (*modelExecutable).stop)
		w.createExecutable("peer", "server")
		w.settle()
		w.wantExecutable("waits", v1.Executable_RUNNING)
		want(w, "the command that was launched for the stopped one", w.program("stopped").command, "")
	})
}

func TestAForcedStopCutsTheGracePeriodShort(t *testing.T) {
	inWorld(t, 1, func(w *world) {
		w.createExecutable("forced", ignoresSIGTERM)
		w.createExecutable("slow", ignoresSIGTERM)
		w.settle()
		w.onExecutable("forced", (*modelExecutable).stop)
		w.onExecutable("slow", (*modelExecutable).stop)
		w.pass(time.Second)
		w.onExecutable("forced", (*modelExecutable).forceStop)
		w.pass(time.Second)
		w.wantExecutable("forced", v1.Executable_TERMINATED)
		w.wantExecutable("slow", v1.Executable_STOPPING)
		w.pass(stopGrace)
		w.wantText(w.wantExecutable("slow", v1.Executable_TERMINATED), "SIGKILL was needed after 20s")
	})
}

func TestAnExecutableOutlivesAKillOfTheAgentButNotItsShutdown(t *testing.T) {
	inWorld(t, 1, func(w *world) {
		w.createExecutable("lives", "server")
		w.createExecutable("dies", "server")
		w.settle()
		w.crashAgent()
		w.killProgram("dies")
		w.startAgent()
		w.settle()
		w.wantExecutable("lives", v1.Executable_RUNNING)
		w.wantExecutable("dies", v1.Executable_FINISHED)

		w.must(w.life.agent.StopRuns(w.t.Context()))
		w.wantText(w.wantExecutable("lives", v1.Executable_TERMINATED), "stopped by its worker's shutdown")
	})
}

func TestAStartWithNoRecordIsLaunchedAfterARestartButNotAfterAReboot(t *testing.T) {
	for state, interrupt := range map[v1.Executable_State]func(*world){
		v1.Executable_RUNNING: (*world).crashAgent,
		v1.Executable_UNKNOWN: (*world).reboot,
	} {
		if state == v1.Executable_RUNNING && process.BootID() == "" {
			continue // this system cannot tell a restart from a reboot
		}
		inWorld(t, 1, func(w *world) {
			w.createExecutable("e", "server")
			w.pass(3 * tick) // for the assignment, the secrets and the report
			w.wantExecutable("e", v1.Executable_STARTING)
			interrupt(w)
			w.startAgent()
			w.settle()
			w.wantExecutable("e", state)
		})
	}
}

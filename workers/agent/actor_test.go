package agent

import (
	"errors"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/sys/waits"
	"github.com/roost/roost/workers/protocol/ingress"
)

// settle lets the agent finish what it is doing, and checks that it has.
func (w *world) settle() {
	w.pass(settleTime)
	w.locked(func() {
		for _, a := range w.actors {
			a.checkUnsavedWork()
			a.checkSettled()
		}
		for _, e := range w.executables {
			e.checkSettled()
		}
	})
}

// move gives an actor a command, and checks the state in which that leaves it.
func (w *world) move(uid string, command func(*modelActor), state v1.Actor_State) *v1.ActorStatus {
	w.t.Helper()
	w.onActor(uid, command)
	w.settle()
	return w.wantState(uid, state)
}

func (w *world) wantState(uid string, state v1.Actor_State) *v1.ActorStatus {
	w.t.Helper()
	status := w.actorStatus(uid)
	want(w, "the state of "+uid, status.GetState(), state)
	return status
}

// resumeFrom wakes an actor, checks what it has started from, and has it serve a request.
func (w *world) resumeFrom(uid string, source v1.ActorStarted_Source) *v1.ActorStatus {
	w.t.Helper()
	status := w.move(uid, (*modelActor).resume, v1.Actor_RUNNING)
	var got v1.ActorStarted_Source
	w.onActor(uid, func(a *modelActor) { got = a.lastStart.GetSource() })
	want(w, "the source of "+uid, got, source)
	want(w, "served", w.request(uid), true)
	return status
}

// startActor leaves a new actor RUNNING, with unsaved work.
func (w *world) startActor(uid string, spec *v1.TemplateSpec) {
	w.t.Helper()
	w.createActor(uid, spec)
	w.resumeFrom(uid, v1.ActorStarted_EMPTY)
}

func (w *world) setFailing(call string, failing bool) {
	w.locked(func() { w.failing[call] = failing })
}

func TestAProcessGetsSIGTERMAndASandboxKeepsItsMemory(t *testing.T) {
	inWorld(t, 1, func(w *world) {
		for uid, spec := range map[string]*v1.TemplateSpec{"process": processSpec("server"), "sandbox": sandboxSpec()} {
			w.startActor(uid, spec)
			w.move(uid, (*modelActor).pause, v1.Actor_PAUSED)
			w.resumeFrom(uid, v1.ActorStarted_MEMORY)
			w.move(uid, (*modelActor).suspend, v1.Actor_SUSPENDED)
			want(w, "SIGTERM for the "+uid, w.program(uid).gotSIGTERM, uid == "process")
			w.wantNothingLeft(uid)
			w.resumeFrom(uid, v1.ActorStarted_SNAPSHOT)
			want(w, "memory for the "+uid, w.program(uid).restored, uid == "sandbox")
		}
	})
}

func TestAStartThatTakesTooLongCrashesWithItsOutput(t *testing.T) {
	inWorld(t, 1, func(w *world) {
		w.createActor("a", processSpec(neverListens))
		w.onActor("a", (*modelActor).resume)
		w.pass(time.Minute - time.Second)
		w.wantState("a", v1.Actor_RESUMING)
		w.settle()
		status := w.wantState("a", v1.Actor_CRASHED)
		want(w, "the cause", status.GetCrashCause(), v1.ActorCrashed_START_FAILED)
		w.wantText(status.GetMessage(), "within 1m0s; its output ends: its last line")
		w.wantNothingLeft("a")
	})
}

func TestANewerAssignmentCallsAStartOff(t *testing.T) {
	inWorld(t, 1, func(w *world) {
		w.createActor("a", processSpec(neverListens))
		for _, command := range []func(*modelActor){(*modelActor).suspend, (*modelActor).revert, (*modelActor).delete} {
			w.onActor("a", (*modelActor).resume)
			w.pass(time.Second)
			want(w, "alive", w.program("a").alive, true)
			w.onActor("a", command)
			w.settle()
			want(w, "the snapshot", w.actorStatus("a").GetLatestSnapshot(), "")
			w.wantNothingLeft("a")
		}
	})
}

func TestAnUnfinishedStartIsKilledBeforeTheNext(t *testing.T) {
	inWorld(t, 1, func(w *world) {
		w.createActor("a", processSpec(neverListens))
		w.onActor("a", (*modelActor).resume)
		w.pass(time.Second)
		first := w.program("a")
		w.lapse()
		w.declareLost()
		w.onActor("a", (*modelActor).resume)
		w.connect()
		w.pass(time.Second)
		want(w, "the first program has ended", waits.IsClosed(first.exited), true)
		want(w, "the second is alive", w.program("a").alive, true)
	})
}

func TestAProgramThatIgnoresSIGTERMGetsItsWholeGracePeriod(t *testing.T) {
	inWorld(t, 1, func(w *world) {
		w.startActor("a", processSpec(ignoresSIGTERM))
		w.onActor("a", (*modelActor).suspend)
		w.pass(stopGrace)
		want(w, "alive", w.program("a").alive, true)
		w.settle()
		want(w, "killed", w.wantState("a", v1.Actor_SUSPENDED).GetKilled(), true)
	})
}

func TestAFailedSaveKeepsTheWorkOnTheWorker(t *testing.T) {
	for _, c := range []struct {
		name, failing string
		spec          *v1.TemplateSpec
		source        v1.ActorStarted_Source
	}{
		{"upload of a process", "save", processSpec("server"), v1.ActorStarted_UNSAVED},
		{"upload of a sandbox", "save", sandboxSpec(), v1.ActorStarted_CHECKPOINT},
		{"checkpoint of a sandbox", "checkpoint", sandboxSpec(), v1.ActorStarted_MEMORY},
	} {
		t.Run(c.name, func(t *testing.T) {
			inWorld(t, 1, func(w *world) {
				w.startActor("a", c.spec)
				w.setFailing(c.failing, true)
				want(w, "the cause", w.move("a", (*modelActor).suspend, v1.Actor_CRASHED).GetCrashCause(), v1.ActorCrashed_SAVE_FAILED)
				want(w, "the loss", w.resumeFrom("a", c.source).GetMessage(), "")
			})
		})
	}
}

func TestARestoreThatTimesOutIsNoCrash(t *testing.T) {
	inWorld(t, 1, func(w *world) {
		w.startActor("a", processSpec("server"))
		w.move("a", (*modelActor).suspend, v1.Actor_SUSPENDED)
		w.setFailing("restore", true)
		w.wantText(w.move("a", (*modelActor).resume, v1.Actor_SUSPENDED).GetMessage(), "took more than")
		w.setFailing("restore", false)
		w.resumeFrom("a", v1.ActorStarted_SNAPSHOT)
	})
}

func TestACrashedSandboxGetsItsMemoryBackOnlyOverUnchangedData(t *testing.T) {
	inWorld(t, 1, func(w *world) {
		w.startActor("a", sandboxSpec())
		w.move("a", (*modelActor).snapshot, v1.Actor_RUNNING)
		w.killProgram("a")
		w.settle()
		w.resumeFrom("a", v1.ActorStarted_RECOVERED)

		w.killProgram("a") // it has served a request since the snapshot
		w.settle()
		w.wantText(w.resumeFrom("a", v1.ActorStarted_UNSAVED).GetMessage(), "its memory was lost in a crash")
	})
}

func TestIdleTimeCountsFromTheLastRequestOrHold(t *testing.T) {
	inWorld(t, 1, func(w *world) {
		spec := processSpec("server")
		spec.Idle = &v1.IdlePolicy{PauseAfter: durationpb.New(time.Minute), SuspendAfter: durationpb.New(3 * time.Minute)}
		w.startActor("a", spec)
		w.pass(55 * time.Second)
		want(w, "served", w.request("a"), true)
		w.pass(55 * time.Second)
		w.wantState("a", v1.Actor_RUNNING)

		w.onActor("a", (*modelActor).hold)
		w.pass(5 * time.Minute)
		w.onActor("a", (*modelActor).releaseHold)
		w.pass(55 * time.Second)
		w.wantState("a", v1.Actor_RUNNING)
		w.pass(10 * time.Second)
		w.wantState("a", v1.Actor_PAUSED)
		w.pass(110 * time.Second)
		w.wantState("a", v1.Actor_PAUSED)
		w.pass(10 * time.Second)
		w.wantState("a", v1.Actor_SUSPENDED)
	})
}

func TestAnEvictionThatAHoldHasOvertakenLeavesTheActorServing(t *testing.T) {
	inWorld(t, 1, func(w *world) {
		w.startActor("a", processSpec("server"))
		evict := func() error { return w.life.agent.Evict(w.t.Context(), "a", w.actorStatus("a").GetAttempt()) }
		want(w, "the refusal to evict a busy actor", errors.Is(evict(), ingress.ErrNotNow), true)
		w.settle()
		w.onActor("a", (*modelActor).hold) // the agent has yet to hear of it
		want(w, "the refusal to evict a held actor", errors.Is(evict(), ingress.ErrNotNow), true)
		want(w, "served", w.request("a"), true)

		w.move("a", (*modelActor).releaseHold, v1.Actor_RUNNING)
		w.must(evict())
		w.settle()
		w.wantState("a", v1.Actor_SUSPENDED)
	})
}

func TestTheActorThatWasPausedFirstGivesUpItsRAM(t *testing.T) {
	inWorld(t, 1, func(w *world) {
		w.startActor("first", processSpec("server"))
		w.startActor("second", sandboxSpec())
		w.startActor("third", sandboxSpec())
		for _, uid := range []string{"first", "second", "third"} {
			w.move(uid, (*modelActor).pause, v1.Actor_PAUSED)
		}
		w.wantState("first", v1.Actor_SUSPENDED)
		w.wantState("second", v1.Actor_PAUSED)
		w.resumeFrom("second", v1.ActorStarted_CHECKPOINT)
		w.resumeFrom("third", v1.ActorStarted_MEMORY)
	})
}

func TestALapsedLeaseFreezesActorsUntilTheNextSync(t *testing.T) {
	inWorld(t, 1, func(w *world) {
		w.startActor("a", processSpec("server"))
		w.lapse()
		want(w, "frozen", w.program("a").frozen, true)
		want(w, "served", w.request("a"), false)
		w.connect()
		want(w, "served", w.request("a"), true)
	})
}

func TestAKilledAgentAdoptsSandboxesAndStopsProcesses(t *testing.T) {
	inWorld(t, 1, func(w *world) {
		w.startActor("process", processSpec("server"))
		w.startActor("sandbox", sandboxSpec())
		w.crashAgent()
		w.startAgent()
		w.settle()
		want(w, "the sandbox has served", w.request("sandbox"), true)
		want(w, "SIGTERM for the process", w.program("process").gotSIGTERM, true)
		want(w, "the cause", w.wantState("process", v1.Actor_CRASHED).GetCrashCause(), v1.ActorCrashed_WORKER_RESTARTED)
		w.resumeFrom("process", v1.ActorStarted_UNSAVED)
	})
}

func TestASandboxIsAdoptedEvenIfTheReplyToItsStartWasLost(t *testing.T) {
	inWorld(t, 1, func(w *world) {
		w.createActor("a", sandboxSpec())
		w.setFailing("reply", true)
		w.resumeFrom("a", v1.ActorStarted_EMPTY)
		w.crashAgent()
		w.setFailing("reply", false)
		w.declareLost()
		w.startAgent()
		w.settle()
		w.resumeFrom("a", v1.ActorStarted_MEMORY)
	})
}

func TestWorkCountsAsUnsavedEvenIfTheReplyToItsStartWasLost(t *testing.T) {
	inWorld(t, 1, func(w *world) {
		w.createActor("a", sandboxSpec())
		w.setFailing("reply", true)
		w.resumeFrom("a", v1.ActorStarted_EMPTY)
		w.move("a", (*modelActor).pause, v1.Actor_PAUSED)
		w.setFailing("reply", false)

		// The server forgets the work, as after a restore from a backup.
		w.lapse()
		w.declareLost()
		w.onActor("a", (*modelActor).giveUpWork)
		w.connect()
		w.settle()
		var salvaged bool
		w.onActor("a", func(a *modelActor) { salvaged = a.hasSalvage(1) })
		want(w, "salvaged", salvaged, true)
	})
}

func TestAnInterruptedRestoreKeepsTheOnlyCopyOfTheMemory(t *testing.T) {
	for name, interrupt := range map[string]func(*world){
		"by another resume": func(w *world) {
			w.lapse()
			w.declareLost()
			w.onActor("a", (*modelActor).resume)
			w.connect()
		},
		"by a shutdown": func(w *world) {
			w.closeAgent()
			w.startAgent()
		},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, 1, func(w *world) {
				// The memory is uploaded, and the server never hears of that.
				w.startActor("a", sandboxSpec())
				w.setFailing("report", true)
				w.onActor("a", (*modelActor).suspend)
				w.pass(settleTime)
				w.declareLost()
				w.setFailing("report", false)
				w.settle()

				w.onActor("a", (*modelActor).resume)
				w.pass(3 * tick) // for the assignment, the launch spec and the launch
				want(w, "restored", w.program("a").restored, true)
				interrupt(w)
				w.settle()
				want(w, "the loss", w.wantState("a", v1.Actor_RUNNING).GetMessage(), "")
			})
		})
	}
}

func TestStrandedWorkAndVolumesStayUntilTheActorIsDeleted(t *testing.T) {
	inWorld(t, 1, func(w *world) {
		spec := processSpec("server")
		spec.Volumes = []*v1.Volume{{Name: "disk", StorageClass: "local"}}
		w.startActor("a", spec)
		w.lapse()
		w.declareLost()
		w.onActor("a", (*modelActor).goOnElsewhere)
		w.connect()
		w.settle()
		want(w, "SIGTERM for a program whose volumes may be in use elsewhere", w.program("a").gotSIGTERM, false)
		want(w, "what is left", strings.Join(w.leftOf("a"), " "), "holders/a.default.a salvage/a volumes/a")

		w.closeAgent()
		w.onActor("a", (*modelActor).delete)
		w.declareLost()
		w.startAgent()
		w.settle()
		w.wantNothingLeft("a")
	})
}

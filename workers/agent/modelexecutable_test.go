package agent

import (
	"cmp"
	"slices"

	"google.golang.org/protobuf/proto"

	v1 "github.com/roost/roost/proto/roost/v1"
)

// modelExecutable is to an executable what modelActor is to an actor.
type modelExecutable struct {
	*v1.Executable
	w       *world
	deleted bool
	// startingSpec is the spec for which STARTING was logged.
	startingSpec *v1.ExecutableSpec
}

func (w *world) createExecutable(uid, command string) {
	w.locked(func() {
		e := &modelExecutable{w: w, Executable: &v1.Executable{
			Metadata: metadataOf(uid),
			Spec:     &v1.ExecutableSpec{ExecutablePath: command},
			Status:   &v1.ExecutableStatus{Worker: workerName, Attempt: 1},
		}}
		w.executables[uid] = e
		e.moveTo(v1.Executable_PENDING, "")
	})
}

// onExecutable gives a command, and does not wait.
func (w *world) onExecutable(uid string, command func(*modelExecutable)) {
	w.locked(func() { command(w.executables[uid]) })
}

func (e *modelExecutable) uid() string { return e.GetMetadata().GetUid() }
func (e *modelExecutable) ended() bool { return e.GetStatus().GetState().Ended() }

func (e *modelExecutable) in(states ...v1.Executable_State) bool {
	return slices.Contains(states, e.GetStatus().GetState())
}

func (e *modelExecutable) publish() {
	changed := proto.CloneOf(e.Executable)
	if e.deleted {
		changed = &v1.Executable{Metadata: changed.GetMetadata()}
	}
	e.w.logf("%s is %s on attempt %d, stop=%t deleting=%t deleted=%t %s", e.uid(),
		e.Status.GetState(), e.Status.GetAttempt(), e.Spec.GetStop(), e.Status.GetDeleting(), e.deleted, e.Status.GetMessage())
	e.w.deliver(e.uid(), func(agent *Agent) { agent.AssignExecutable(changed) })
}

func (e *modelExecutable) moveTo(state v1.Executable_State, message string) {
	e.Status.State, e.Status.Message = state, message
	e.publish()
}

// update changes the spec, which begins a new attempt.
func (e *modelExecutable) update() {
	if e.in(v1.Executable_PENDING) {
		e.Spec.Args = append(e.Spec.Args, "changed")
		e.Status.Attempt++
		e.publish()
	}
}

func (e *modelExecutable) stop() {
	if e.deleted {
		return
	}
	e.Spec.Stop = true
	switch {
	case e.in(v1.Executable_PENDING):
		e.moveTo(v1.Executable_TERMINATED, "")
	case e.in(v1.Executable_RUNNING):
		e.moveTo(v1.Executable_STOPPING, "")
	default:
		e.publish()
	}
}

func (e *modelExecutable) forceStop() {
	if p := e.w.programs[e.uid()]; p != nil {
		p.mustSave = false
		e.Status.StopMethod = &v1.StopMethod{Force: true}
		e.stop()
	}
}

func (e *modelExecutable) delete() {
	e.Status.Deleting = true
	e.stop()
}

func (e *modelExecutable) loseWorker() {
	if !e.ended() {
		e.moveTo(v1.Executable_UNKNOWN, "the worker is lost")
	}
	if e.Status.GetDeleting() {
		e.deleted = true
	}
}

func (e *modelExecutable) report(r *v1.ReportExecutableRequest) error {
	switch {
	case e.deleted || r.GetAttempt() != e.Status.GetAttempt():
		return errStale
	case e.ended() && r.GetReleased() != nil && e.Status.GetDeleting():
		e.deleted = true
		e.publish()
	case r.GetWaiting() != nil && e.in(v1.Executable_PENDING):
		e.moveTo(v1.Executable_PENDING, r.GetWaiting().GetMessage())
	case r.GetStarting() != nil && e.in(v1.Executable_PENDING):
		e.startingSpec = proto.CloneOf(e.Spec)
		e.moveTo(v1.Executable_STARTING, "")
	case r.GetStarted() != nil && e.in(v1.Executable_STARTING):
		e.moveTo(v1.Executable_RUNNING, "")
		if e.Spec.GetStop() {
			e.moveTo(v1.Executable_STOPPING, "")
		}
	default:
		return e.end(r)
	}
	return nil
}

func (e *modelExecutable) end(r *v1.ReportExecutableRequest) error {
	switch exited := r.GetExited(); {
	case e.ended():
		return errStale
	case r.GetFailedToStart() != nil && e.in(v1.Executable_PENDING, v1.Executable_STARTING):
		e.moveTo(v1.Executable_FAILED_TO_START, r.GetFailedToStart().GetMessage())
	case r.GetLost() != nil:
		e.moveTo(v1.Executable_UNKNOWN, r.GetLost().GetMessage())
	case exited.GetStopped() && e.in(v1.Executable_RUNNING, v1.Executable_STOPPING):
		e.moveTo(v1.Executable_TERMINATED, exited.GetEnding().GetMessage())
	case exited != nil && !exited.GetStopped():
		e.moveTo(v1.Executable_FINISHED, exited.GetEnding().GetMessage())
	default:
		return errStale
	}
	if p := e.w.programs[e.uid()]; p != nil && p.alive {
		e.w.violated("%s is reported as %s, and its program still runs", e.uid(), e.Status.GetState())
	}
	return nil
}

// checkSettled is that of modelActor.
func (e *modelExecutable) checkSettled() {
	if !e.deleted && (e.Status.GetDeleting() || !e.ended() && !e.in(v1.Executable_RUNNING)) {
		e.w.violated("the server still waits for a report on %s: %v", e.uid(), e.Status)
	}
	if p := cmp.Or(e.w.programs[e.uid()], &fakeProgram{}); p.alive != e.in(v1.Executable_RUNNING) {
		e.w.violated("%s is %s, and its program has alive=%t", e.uid(), e.Status.GetState(), p.alive)
	}
}

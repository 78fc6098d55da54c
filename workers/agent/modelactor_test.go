package agent

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/roost/roost/proto/apierr"
	v1 "github.com/roost/roost/proto/roost/v1"
)

// modelActor is an actor on the fake server, with a small copy of the real server's decisions. Its methods need world.mu.
// A command that the actor's state does not allow does nothing.
type modelActor struct {
	*v1.Actor
	w        *world
	template *v1.Template
	deleted  bool
	// lastStart is the report of its last start.
	lastStart *v1.ActorStarted

	// toldAttempt is the newest attempt that the agent has heard of.
	toldAttempt uint64
	// count is how many requests it has served, less those that a user has given up.
	count int
	// mayLoseMemory is set if something beyond the agent's control has cost the actor its memory since its last request.
	mayLoseMemory bool
	// strandedCount is the count of the work that the worker has to salvage.
	strandedCount int
}

func processSpec(command string) *v1.TemplateSpec {
	return &v1.TemplateSpec{Executable: &v1.ExecutableSpec{ExecutablePath: command, ExecutionType: v1.ExecutableSpec_PROCESS}}
}

func sandboxSpec() *v1.TemplateSpec {
	return &v1.TemplateSpec{Executable: &v1.ExecutableSpec{ExecutionType: v1.ExecutableSpec_SANDBOX}}
}

func (w *world) createActor(uid string, spec *v1.TemplateSpec) {
	status := &v1.ActorStatus{State: v1.Actor_SUSPENDED}
	for _, volume := range spec.GetVolumes() {
		status.Volumes = append(status.Volumes, &v1.VolumeStatus{Name: volume.GetName(), State: v1.VolumeStatus_PENDING})
	}
	w.locked(func() {
		w.actors[uid] = &modelActor{
			Actor: &v1.Actor{Metadata: metadataOf(uid), Status: status}, w: w,
			template: &v1.Template{Metadata: metadataOf("template-of-" + uid), Spec: spec},
		}
	})
}

// onActor gives a command, and does not wait.
func (w *world) onActor(uid string, command func(*modelActor)) {
	w.locked(func() { command(w.actors[uid]) })
}

func (w *world) actorStatus(uid string) (status *v1.ActorStatus) {
	w.locked(func() { status = proto.CloneOf(w.actors[uid].GetStatus()) })
	return status
}

func (a *modelActor) uid() string { return a.GetMetadata().GetUid() }

func (a *modelActor) in(states ...v1.Actor_State) bool {
	return !a.deleted && slices.Contains(states, a.GetStatus().GetState())
}

// latest is empty if the actor has no snapshot.
func (a *modelActor) latest() *storedSnapshot {
	return cmp.Or(a.w.stored[a.GetStatus().GetLatestSnapshot()], &storedSnapshot{})
}

func (a *modelActor) publish() {
	changed := proto.CloneOf(a.Actor)
	status := changed.GetStatus()
	a.w.logf("%s is %s on attempt %d, unsaved on %q %s",
		a.uid(), status.GetState(), status.GetAttempt(), status.GetUnsavedOn(), status.GetMessage())
	a.w.deliver(a.uid(), func(agent *Agent) {
		agent.Assign(changed, "")
		a.toldAttempt = status.GetAttempt()
	})
}

// begin logs a transition under a new attempt.
func (a *modelActor) begin(state v1.Actor_State, pendingSnapshot string) {
	s := a.Status
	s.State, s.Worker, s.PendingSnapshot, s.Message = state, workerName, pendingSnapshot, ""
	s.Attempt++
	a.publish()
}

// leaveWorker ends an attempt.
func (a *modelActor) leaveWorker(state v1.Actor_State) {
	s := a.Status
	s.State, s.Worker, s.HoldsSlot, s.PendingSnapshot, s.FullySaved = state, "", false, "", false
	a.publish()
}

func (a *modelActor) newSnapshotName() string {
	return fmt.Sprintf("%s-snapshot-%d", a.uid(), a.w.draw("name "+a.uid(), 1<<24))
}

// giveUpProgram allows the agent to kill the actor's present program.
func (a *modelActor) giveUpProgram() {
	if p := a.w.programs[a.uid()]; p != nil {
		p.mustSave = false
	}
}

// giveUpWork goes back to the latest snapshot.
func (a *modelActor) giveUpWork() {
	a.Status.UnsavedOn, a.Status.FullySaved = "", false
	a.count, a.mayLoseMemory = a.latest().count, a.latest().files[memoryFile] == nil
	a.giveUpProgram()
}

func (a *modelActor) resume() {
	if a.in(v1.Actor_SUSPENDED, v1.Actor_CRASHED, v1.Actor_PAUSED) {
		a.Status.HoldsSlot = true
		a.begin(v1.Actor_RESUMING, "")
	}
}

func (a *modelActor) pause() {
	if a.in(v1.Actor_RUNNING) {
		a.begin(v1.Actor_PAUSING, "")
	}
}

func (a *modelActor) suspend() {
	if !a.in(v1.Actor_RESUMING, v1.Actor_RUNNING, v1.Actor_PAUSING, v1.Actor_PAUSED, v1.Actor_CRASHED) || a.Status.Host() == "" {
		return
	}
	var name string
	if savedWhilePaused := a.in(v1.Actor_PAUSED) && a.Status.GetFullySaved(); a.Status.GetUnsavedOn() != "" && !savedWhilePaused {
		name = a.newSnapshotName()
	}
	a.Status.FullySaved = false
	a.begin(v1.Actor_SUSPENDING, name)
}

// snapshot asks for a live snapshot.
func (a *modelActor) snapshot() {
	if a.in(v1.Actor_RUNNING, v1.Actor_PAUSED) && a.Status.GetPendingSnapshot() == "" {
		a.Status.PendingSnapshot = a.newSnapshotName()
		a.publish()
	}
}

func (a *modelActor) hold() {
	a.Status.Holds = []*v1.Hold{{Key: "test"}}
	a.publish()
}

func (a *modelActor) releaseHold() {
	a.Status.Holds = nil
	a.publish()
}

func (a *modelActor) revert() {
	if !a.deleted && !a.in(v1.Actor_DELETING) && a.Status.Host() != "" {
		a.giveUpWork()
		a.begin(v1.Actor_REVERTING, "")
	}
}

func (a *modelActor) delete() {
	if !a.deleted && !a.in(v1.Actor_DELETING) {
		a.giveUpProgram()
		a.begin(v1.Actor_DELETING, "")
	}
}

func (a *modelActor) finishDelete() {
	a.deleted, a.Status.UnsavedOn, a.Status.StrandedOn = true, "", nil
	a.leaveWorker(v1.Actor_DELETING)
}

func (a *modelActor) crash(cause v1.ActorCrashed_Cause, message string) {
	a.Status.CrashCause, a.Status.Message = cause, message
	a.leaveWorker(v1.Actor_CRASHED)
}

func (a *modelActor) loseWorker() {
	switch s := a.Status; {
	case a.deleted || s.GetWorker() == "":
	case a.in(v1.Actor_DELETING):
		a.finishDelete()
	case a.in(v1.Actor_REVERTING):
		a.leaveWorker(v1.Actor_SUSPENDED)
	default:
		if s.GetFullySaved() || a.in(v1.Actor_SUSPENDING) && s.GetPendingSnapshot() == "" {
			s.UnsavedOn = ""
		}
		a.crash(v1.ActorCrashed_WORKER_LOST, "the worker is lost")
	}
}

// goOnElsewhere stands for a forced resume and a suspend on another worker, while this one is lost.
func (a *modelActor) goOnElsewhere() {
	if a.in(v1.Actor_CRASHED) && a.Status.GetUnsavedOn() != "" {
		a.strandedCount, a.Status.StrandedOn = a.count, []string{workerName}
		a.Status.Attempt += 2
		a.giveUpWork()
		a.leaveWorker(v1.Actor_SUSPENDED)
	}
}

// excuseUnconfirmedStart comes before an agent takes over. If the last one reported a start with
// a loss and never got the reply, this one may start the sandbox afresh so as to report that again.
func (a *modelActor) excuseUnconfirmedStart() {
	_, err := os.Stat(filepath.Join(a.w.life.dir, "actors", a.uid(), "starting"))
	if err == nil && a.lastStart.GetDataLoss() != "" {
		a.mayLoseMemory = true
	}
}

// checkAttempt checks a report as it leaves the agent.
func (a *modelActor) checkAttempt(r *v1.ReportActorRequest) {
	// The other reports may be sent beside the runner's assignment, and so lag behind it. The server drops them then.
	endsAStep := r.GetStarted() != nil || r.GetPaused() != nil || r.GetStopped() != nil || r.GetReleased() != nil || r.GetSnapshotted() != nil
	if r.GetAttempt() > a.toldAttempt || endsAStep && r.GetAttempt() != a.toldAttempt {
		a.w.violated("the agent knows that %s is on attempt %d, and reports: %v", a.uid(), a.toldAttempt, r)
	}
}

func (a *modelActor) report(r *v1.ReportActorRequest) error {
	s := a.Status
	switch {
	case a.deleted:
		return errStale
	case r.GetSalvaged() != nil:
		a.salvaged(r.GetSalvaged())
	case r.GetAttempt() != s.GetAttempt() || s.GetWorker() == "":
		return errStale
	case r.GetIdle() != nil:
		return a.idle(r.GetIdle())
	case r.GetSnapshotted() != nil && r.GetSnapshotted().GetSnapshot() == s.GetPendingSnapshot():
		a.snapshotted(r.GetSnapshotted())
	case r.GetCrashed() != nil && !a.in(v1.Actor_DELETING, v1.Actor_REVERTING):
		a.crash(r.GetCrashed().GetCause(), r.GetCrashed().GetMessage())
	default:
		return a.finishTransition(r)
	}
	return nil
}

func (a *modelActor) finishTransition(r *v1.ReportActorRequest) error {
	switch s := a.Status; {
	case r.GetStarted() != nil && a.in(v1.Actor_RESUMING):
		a.started(r.GetStarted())
	case r.GetAbandoned() != nil && a.in(v1.Actor_RESUMING) && s.GetUnsavedOn() == "":
		s.Message = r.GetAbandoned().GetMessage()
		a.leaveWorker(v1.Actor_SUSPENDED)
	case r.GetPaused() != nil && a.in(v1.Actor_PAUSING):
		s.State, s.HoldsSlot = v1.Actor_PAUSED, false
		a.publish()
	case r.GetStopped() != nil && a.in(v1.Actor_SUSPENDING):
		a.stopped(r.GetStopped())
	case r.GetReleased() != nil && a.in(v1.Actor_REVERTING):
		a.leaveWorker(v1.Actor_SUSPENDED)
	case r.GetReleased() != nil && a.in(v1.Actor_DELETING):
		a.finishDelete()
	default:
		return errStale
	}
	return nil
}

func (a *modelActor) idle(idle *v1.ReportActorRequest_Idle) error {
	switch {
	case !a.in(v1.Actor_RUNNING, v1.Actor_PAUSED):
		return errStale
	case len(a.Status.GetHolds()) > 0:
		return apierr.Precondition("the actor is held")
	case idle.GetPause() && a.in(v1.Actor_RUNNING):
		a.pause()
	default:
		a.suspend()
	}
	return nil
}

func (a *modelActor) started(started *v1.ActorStarted) {
	s, p := a.Status, a.w.programs[a.uid()]
	if onDisk := readCount(a.w.dataDir(a.uid()), countFile); onDisk != a.count || p.memory != a.count {
		a.w.violated("%s has served %d requests, and starts with %d on disk and %d in memory", a.uid(), a.count, onDisk, p.memory)
	}
	if p.sandboxed && !p.restored && a.count > 0 && started.GetSource() != v1.ActorStarted_MEMORY {
		if !a.mayLoseMemory {
			a.w.violated("%s has lost its memory for no reason: %v", a.uid(), started)
		} else if started.GetDataLoss() == "" {
			a.w.violated("%s has lost its memory, and the report does not say so: %v", a.uid(), started)
		}
	}
	a.lastStart = started
	s.State, s.UnsavedOn, s.FullySaved, s.Message = v1.Actor_RUNNING, workerName, false, started.GetDataLoss()
	s.DataAttempt, s.ExecutionType = started.GetDataAttempt(), started.GetExecutionType()
	for _, volume := range s.GetVolumes() {
		volume.State = v1.VolumeStatus_CREATED
	}
	a.publish()
}

func (a *modelActor) stopped(stopped *v1.ReportActorRequest_Stopped) {
	s := a.Status
	if stopped.GetContent() != nil {
		s.LatestSnapshot = s.GetPendingSnapshot()
	}
	if a.latest().count != a.count {
		a.w.violated("%s has served %d requests, and is suspended with %d", a.uid(), a.count, a.latest().count)
	}
	if p := a.w.programs[a.uid()]; p != nil && p.alive {
		a.w.violated("%s is suspended, and its program still runs", a.uid())
	}
	s.UnsavedOn, s.Killed, s.Message = "", stopped.GetKilled(), stopped.GetDataLoss()
	a.leaveWorker(v1.Actor_SUSPENDED)
}

func (a *modelActor) snapshotted(result *v1.ReportActorRequest_Snapshotted) {
	s := a.Status
	s.PendingSnapshot = ""
	if result.GetFailure() == nil {
		s.LatestSnapshot = result.GetSnapshot()
		s.FullySaved = a.in(v1.Actor_PAUSED) && result.GetContent().GetScope() == v1.SnapshotSpec_FULL
	}
	if s.GetFullySaved() {
		a.giveUpProgram()
	}
	a.publish()
}

func (a *modelActor) salvaged(salvage *v1.Salvage) {
	if len(a.Status.GetStrandedOn()) > 0 && !a.in(v1.Actor_DELETING) && !a.hasSalvage(a.strandedCount) {
		a.w.violated("%s had served %d requests on the worker, and that work is not salvaged: %v", a.uid(), a.strandedCount, salvage)
	}
	a.Status.StrandedOn = nil
	a.publish()
}

func (a *modelActor) hasSalvage(count int) bool {
	dirs, _ := filepath.Glob(filepath.Join(a.w.life.dir, "salvage", a.uid(), "*Z"))
	return count == 0 || slices.ContainsFunc(dirs, func(dir string) bool { return readCount(dir, countFile) == count })
}

// checkUnsavedWork checks that work which is in no snapshot is still on the worker's disk.
func (a *modelActor) checkUnsavedWork() {
	if a.deleted || a.in(v1.Actor_DELETING) || a.count == a.latest().count {
		return
	}
	if onDisk := readCount(a.w.dataDir(a.uid()), countFile); onDisk != a.count {
		a.w.violated("%s has served %d requests, and has %d in its snapshot and %d on disk", a.uid(), a.count, a.latest().count, onDisk)
	}
}

// checkSettled checks that the agent has reported on all that it was asked to do, and that the program is as the server believes.
func (a *modelActor) checkSettled() {
	s, p := a.Status, cmp.Or(a.w.programs[a.uid()], &fakeProgram{})
	atRest := a.deleted || a.in(v1.Actor_RUNNING, v1.Actor_PAUSED, v1.Actor_SUSPENDED, v1.Actor_CRASHED)
	if !atRest || s.GetPendingSnapshot() != "" || len(s.GetStrandedOn()) > 0 {
		a.w.violated("the server still waits for a report on %s: %v", a.uid(), s)
	}
	if runs := p.alive && !p.frozen; runs != a.in(v1.Actor_RUNNING) {
		a.w.violated("%s is %s, and its program has alive=%t frozen=%t", a.uid(), s.GetState(), p.alive, p.frozen)
	}
	if _, err := os.Stat(a.w.dataDir(a.uid())); s.Host() == "" && (p.alive || err == nil) {
		a.w.violated("%s has left the worker, which still has its program or its data directory", a.uid())
	}
}

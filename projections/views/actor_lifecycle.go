package views

import (
	"cmp"

	v1 "github.com/roost/roost/proto/roost/v1"
)

func (c actorChange) onResumeRequested(e *v1.ActorResumeRequested) {
	c.ResumeRequestTime = cmp.Or(c.GetResumeRequestTime(), e.GetTime())
	c.setGoal(running)
	c.SlotDeadline, c.Message, c.Forced = e.GetSlotDeadline(), e.GetMessage(), e.GetForced()
	if e.GetBoot() {
		c.StartOptions = &v1.StartOptions{Boot: true}
	}
}

func (c actorChange) onResumeAbandoned(e *v1.ActorResumeAbandoned) {
	if c.from == resuming {
		c.State = suspended
		c.leaveWorker()
	}
	c.setGoal(suspended)
	if c.from == paused {
		c.Goal = paused
	}
	c.Failure, c.Message = v1.Error_RESOURCE_EXHAUSTED, e.GetMessage()
	c.Restarting = false
	c.setStartingTemplate("")
}

func (c actorChange) onPlaced(e *v1.ActorPlaced) {
	c.setGoal(running)
	if left := c.GetUnsavedOn(); left != "" && left != e.GetWorker() {
		if c.HasUnsavedWork() {
			c.StrandedOn = append(without(c.GetStrandedOn(), left), left)
		}
		c.UnsavedOn = ""
	}
	c.Worker, c.LastWorker, c.Attempt = e.GetWorker(), e.GetWorker(), e.GetAttempt()
	c.HoldsSlot, c.Reserved, c.Limits = true, e.GetReserved(), e.GetLimits()
	c.StartOptions, c.Volumes = e.GetOptions(), e.GetVolumes()
	if len(c.GetVolumes()) > 0 {
		c.VolumeWorker, c.VolumesContested = e.GetWorker(), false
	}
	c.WakeRetryTime, c.WakeDelays, c.SleepCause = nil, 0, v1.Sleep_CAUSE_UNSPECIFIED
	c.setStartingTemplate(e.GetTemplate())
	c.noteLoss(e.GetDataLoss())
}

func (c actorChange) onStarted(e *v1.ActorStarted) {
	// Recovery says whether the memory in the latest snapshot may be used after a crash.
	switch {
	case e.GetSource() == v1.ActorStarted_RECOVERED:
		c.Recovery = v1.Recovery_USED
	case e.GetExecutionType() == v1.ExecutableSpec_SANDBOX && (c.GetStartOptions().GetColdBoot() || e.GetDataLoss() != ""):
		c.Recovery = v1.Recovery_RULED_OUT
	}
	c.finishUpgrade()
	c.UnsavedOn, c.DataAttempt, c.FullySaved = c.GetWorker(), e.GetDataAttempt(), false
	c.StartTime, c.ExecutionType = e.GetTime(), e.GetExecutionType()
	c.StartOptions, c.ResumeRequestTime, c.Restarting = nil, nil, false
	c.Killed = c.GetKilled() || e.GetKilled()
	for _, volume := range c.GetVolumes() {
		volume.State = v1.VolumeStatus_CREATED
	}
	c.noteLoss(e.GetDataLoss())
	c.setHealth(e.GetProbes())
	c.saveNoLaterThan(e.GetNextSaveTime())
	if c.isMetered() {
		c.Usage.NextCountTime = e.GetNextCountTime()
	}
}

func (c actorChange) onProbed(e *v1.ActorProbed) { c.setHealth(e.GetProbes()) }

func (c actorChange) onPauseRequested(e *v1.ActorPauseRequested) {
	c.setGoal(paused)
	c.SleepCause = e.GetCause()
}

func (c actorChange) onPauseStarted(e *v1.ActorPauseStarted) { c.Attempt = e.GetAttempt() }

func (c actorChange) onPaused(e *v1.ActorPaused) {
	c.HoldsSlot, c.Reserved, c.Crashes = false, nil, 0
	c.saving().PausedTime = e.GetNextSaveTime()
}

func (c actorChange) onSuspendRequested(e *v1.ActorSuspendRequested) {
	c.setGoal(suspended)
	c.SleepCause = e.GetCause()
	if e.GetCause() == v1.Sleep_WORKER_RETURNED {
		c.WakeRetryTime, c.WakeDelays = nil, 0
	}
}

func (c actorChange) onSuspendStarted(e *v1.ActorSuspendStarted) {
	c.Worker, c.Attempt, c.PendingSnapshot = e.GetWorker(), e.GetAttempt(), e.GetSnapshot()
	c.Killed, c.FullySaved = false, false
}

func (c actorChange) onSuspended(e *v1.ActorSuspended) {
	if e.GetRecovered() {
		c.Recovery = v1.Recovery_USED
	}
	c.leaveWorker()
	c.UnsavedOn, c.Crashes, c.Killed = "", 0, e.GetKilled()
	c.setLatestSnapshot(e.GetSnapshot(), e.GetSnapshotBytes(), e.GetExpiredSnapshots())
	if e.GetSnapshot() != "" {
		c.SaveTime = c.now
	}
	c.setStartingTemplate("")
	c.noteLoss(e.GetDataLoss())
}

func (c actorChange) onCrashed(e *v1.ActorCrashed) {
	// Memory that was recovered once and crashed again is not used a second time. From SUSPENDED this is no new
	// crash: the data of a crashed actor has been saved, and the actor is put back as it was.
	if c.GetRecovery() == v1.Recovery_USED && e.GetCause().OwnFault() && c.from != suspended {
		c.Recovery = v1.Recovery_RULED_OUT
	}
	c.leaveWorker()
	if e.GetCause() == v1.ActorCrashed_WORKER_LOST {
		c.contestVolumes()
		if c.GetFullySaved() {
			c.UnsavedOn = ""
		}
	}
	c.setGoal(suspended)
	c.Failure, c.Message, c.CrashCause = e.GetCode(), e.GetMessage(), e.GetCause()
	c.Crashes, c.RetryTime = e.GetCrashes(), e.GetRetryTime()
	c.FullySaved, c.Restarting = false, false
	c.setStartingTemplate("")
	c.countUntilHeartbeat(e.GetLastHeartbeatTime())
}

func (c actorChange) onRevertStarted(e *v1.ActorRevertStarted) {
	c.setGoal(suspended)
	c.Worker, c.Attempt = e.GetWorker(), e.GetAttempt()
	c.UnsavedOn, c.PendingSnapshot = "", ""
	c.Crashes, c.Killed, c.Restarting = 0, false, false
	c.setStartingTemplate("")
	if template := e.GetTemplate(); template != "" {
		c.actor.Spec.Template, c.LatestSnapshot = template, e.GetSnapshot()
		c.setDataTemplate(template)
	}
	c.setLatestSnapshot(e.GetSnapshot(), e.GetSnapshotBytes(), e.GetExpiredSnapshots())
}

func (c actorChange) onReverted(e *v1.ActorReverted) {
	c.leaveWorker()
	if e.GetWorkerLost() {
		c.contestVolumes()
	}
}

func (c actorChange) onDeleteRequested(e *v1.ActorDeleteRequested) {
	c.setGoal(deleting)
	c.Worker, c.Attempt, c.SalvageUpload = e.GetWorker(), e.GetAttempt(), nil
}

func (c actorChange) onDeleted(*v1.ActorDeleted) {
	c.leaveWorker()
	c.UnsavedOn, c.StrandedOn = "", nil
}

// NeedsRestore reports whether an actor in a restored backup names a worker from before the restore.
func NeedsRestore(s *v1.ActorStatus) bool {
	return s.GetState() != deleting && (s.Host() != "" || len(s.GetStrandedOn()) > 0)
}

// onRestored takes an actor off the workers from before a restore, and leaves it SUSPENDED at its latest snapshot.
func (c actorChange) onRestored(e *v1.ActorRestored) {
	c.StrandedOn = nil
	c.countUntilHeartbeat(e.GetLastHeartbeatTime())
	if c.Host() == "" {
		return
	}
	// A backup has no volumes, and a program from before the restore may still write to shared ones.
	if c.GetWorker() != "" {
		c.contestVolumes()
	}
	c.enter(suspended)
	c.leaveWorker()
	c.setGoal(suspended)
	c.UnsavedOn, c.Crashes = "", 0
	c.setStartingTemplate("")
	c.noteLoss(e.GetDataLoss())
}

// setGoal also clears the options of the previous goal, and the failure to reach it.
func (c actorChange) setGoal(goal v1.Actor_State) {
	c.Goal = goal
	c.Failure, c.Message = v1.Error_CODE_UNSPECIFIED, ""
	c.SlotDeadline, c.Forced, c.StartOptions = nil, false, nil
	if goal != running {
		c.ResumeRequestTime = nil
	}
}

// leaveWorker frees the actor's slot and capacity. Its unsaved data may stay on the worker.
func (c actorChange) leaveWorker() {
	c.Worker, c.HoldsSlot, c.Reserved, c.PendingSnapshot = "", false, nil, ""
}

// contestVolumes notes that a worker which is out of reach may still write to the actor's volumes.
func (c actorChange) contestVolumes() {
	if len(c.GetVolumes()) > 0 {
		c.VolumesContested = true
	}
}

func (c actorChange) setHealth(probes *v1.ProbeResults) {
	c.HealthStatus, c.HealthProbeResults = probes.GetHealthStatus(), probes.GetResults()
}

func (c actorChange) noteLoss(loss string) {
	if loss != "" {
		c.DataLoss, c.Message = loss, loss
	}
}

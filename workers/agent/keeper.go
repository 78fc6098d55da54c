package agent

import (
	"context"
	"path/filepath"

	"go.uber.org/zap"

	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/sys/disk"
	"github.com/roost/roost/workers/protocol/report"
	"github.com/roost/roost/workers/runtime/launch"
	"github.com/roost/roost/workers/runtime/logs"
)

// origin says whether an earlier agent may have launched a run.
type origin int

const (
	fresh origin = iota
	afterRestart
	// After a reboot a missing record proves nothing, since records are not synced.
	afterReboot
)

// keeper is the one goroutine that acts for an executable. It stays until the log
// says that the run has ended, so that no late change can launch it again.
type keeper struct {
	agent  *Agent
	uid    string
	origin origin
	folder string
	logs   *logs.Set
	peers  *peerWatch
	wake   chan struct{}
	// gentle ends when a stop must turn into a kill.
	gentle context.Context
	hurry  context.CancelFunc
	// wanted ends when the run is asked to stop, or the agent leaves.
	wanted  context.Context
	callOff context.CancelFunc

	// Guarded by agent.mu.
	latest *v1.Executable
	run    *launch.Run
}

func newKeeper(agent *Agent, run *v1.Executable, origin origin) *keeper {
	uid := run.GetMetadata().GetUid()
	k := &keeper{agent: agent, uid: uid, origin: origin, folder: agent.runFolder(uid), wake: make(chan struct{}, 1)}
	k.logs, k.peers = agent.launcher.Logs(k.folder), agent.peers.watch(run.GetMetadata().GetTenant(), k.wake)
	k.gentle, k.hurry = context.WithCancel(agent.patient)
	k.wanted, k.callOff = context.WithCancel(agent.staying)
	return k
}

func (a *Agent) runFolder(uid string) string { return filepath.Join(a.runsDir(), uid) }

// assign needs agent.mu. It keeps only the part of the status that the keeper goes
// by: the rest, with the whole environment, would be most of an idle run's memory.
func (k *keeper) assign(run *v1.Executable) {
	status := run.GetStatus()
	k.latest = &v1.Executable{Metadata: run.GetMetadata(), Spec: run.GetSpec(), Status: &v1.ExecutableStatus{
		State: status.GetState(), Message: status.GetMessage(), Attempt: status.GetAttempt(), StopMethod: status.GetStopMethod(),
		Deleting: status.GetDeleting(), Replica: status.GetReplica(), HealthProbeResults: status.GetHealthProbeResults(), Limits: status.GetLimits(),
	}}
	if run.GetSpec().GetStop() {
		k.callOff()
	}
	if status.GetStopMethod().GetForce() {
		k.hurry()
	}
	nudge(k.wake)
}

func (k *keeper) current() *v1.Executable {
	k.agent.mu.RLock()
	defer k.agent.mu.RUnlock()
	return k.latest
}

// awaitChange returns false if the agent is leaving.
func (k *keeper) awaitChange() bool {
	select {
	case <-k.wake:
		return true
	case <-k.agent.staying.Done():
		return false
	}
}

func (k *keeper) work() {
	defer k.hurry()
	defer k.callOff()
	if run := k.begin(); run != nil {
		k.supervise(run)
	}
	for !k.current().GetStatus().GetState().Ended() && k.awaitChange() { //nolint:revive // it only waits
	}
	k.peers.close()
	k.logs.Close()
	if !k.retire(false) {
		k.release()
		k.retire(true)
	}
}

// retire takes the keeper off the list, unless it has yet to release a deleted run.
func (k *keeper) retire(released bool) bool {
	k.agent.mu.Lock()
	defer k.agent.mu.Unlock()
	if status := k.latest.GetStatus(); !released && status.GetDeleting() && status.GetState().Ended() {
		return false
	}
	delete(k.agent.keepers, k.uid)
	return true
}

func (k *keeper) release() {
	current := k.current()
	if err := disk.RemoveAll(k.folder); err != nil {
		k.logger().Error("a deleted executable's files stay", zap.Error(err))
	}
	k.report(current, &v1.ReportExecutableRequest{Outcome: &v1.ReportExecutableRequest_Released_{Released: &v1.ReportExecutableRequest_Released{}}})
}

func (k *keeper) order(run *v1.Executable) launch.Order {
	k.agent.mu.RLock()
	defer k.agent.mu.RUnlock()
	return launch.Order{
		Host: k.agent.host,
		Spec: run.GetSpec(), Metadata: run.GetMetadata(), Replica: run.GetStatus().GetReplica().GetNumber(),
		Folder: k.folder, Logs: k.logs, Peer: k.peers.find, Limits: run.GetStatus().GetLimits(),
		Withdrawn: func() bool { return k.current().GetStatus().GetDeleting() },
	}
}

// confidentialOrder is for a program that is to be launched or watched.
func (k *keeper) confidentialOrder(run *v1.Executable) launch.Order {
	order := k.order(run)
	var err error
	if order.Confidences, err = k.agent.config.Server.Confidences(k.agent.staying, kinds.RefOf(run), k.uid); err != nil {
		order.Confidences = &v1.Confidences{Fault: "its secrets could not be fetched: " + err.Error()}
	}
	return order
}

// report is on the attempt that the run had when the keeper acted.
func (k *keeper) report(run *v1.Executable, outcome *v1.ReportExecutableRequest) {
	ctx := k.agent.reporting
	if run.GetMetadata().GetName() == "" {
		return // the log no longer has it
	}
	outcome.Name, outcome.Uid, outcome.Attempt = run.GetMetadata().GetName(), k.uid, run.GetStatus().GetAttempt()
	if err := report.Deliver(ctx, k.agent.config.Server, kinds.RefOf(run), outcome); err != nil && ctx.Err() == nil {
		k.logger().Error("a report was refused", zap.Error(err))
	}
}

func (k *keeper) logger() *zap.Logger {
	return k.agent.config.Logger.With(zap.Stringer("object", kinds.RefOf(k.current())))
}

package executable

import (
	"context"

	"go.uber.org/zap"

	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/sys/disk"
	"github.com/roost/roost/workers/agent/node"
	"github.com/roost/roost/workers/protocol/report"
	"github.com/roost/roost/workers/runtime/logs"
)

// runner is the one goroutine that acts for an executable. It stays until the server
// says that the executable has ended, so that no late change can launch it again.
type runner struct {
	manager *Manager
	node    *node.Node
	uid     string
	origin  Origin
	folder  string
	logs    *logs.Set
	peers   *node.PeerWatch
	// changed is notified when the executable has changed, or a peer that it waits for.
	changed node.Signal
	// graceful ends when a stop must turn into a kill.
	graceful  context.Context
	forceStop context.CancelFunc
	// launching ends when the executable is asked to stop, or the agent shuts down.
	launching    context.Context
	cancelLaunch context.CancelFunc

	// Guarded by manager.mu.
	latest *v1.Executable
	run    node.Run
}

func newRunner(m *Manager, executable *v1.Executable, origin Origin) *runner {
	uid := executable.GetMetadata().GetUid()
	r := &runner{manager: m, node: m.node, uid: uid, origin: origin, folder: m.folderOf(uid), changed: node.NewSignal()}
	r.logs = m.node.Launcher.Logs(r.folder)
	r.peers = m.node.Peers.Watch(executable.GetMetadata().GetTenant(), r.changed)
	r.graceful, r.forceStop = context.WithCancel(m.node.Graceful)
	r.launching, r.cancelLaunch = context.WithCancel(m.serving)
	return r
}

// assignLocked needs manager.mu. It keeps only the part of the status that the runner reads:
// the rest has the whole environment, and would be most of the memory that an idle executable costs.
func (r *runner) assignLocked(executable *v1.Executable) {
	status := executable.GetStatus()
	r.latest = &v1.Executable{Metadata: executable.GetMetadata(), Spec: executable.GetSpec(), Status: &v1.ExecutableStatus{
		State:              status.GetState(),
		Message:            status.GetMessage(),
		Attempt:            status.GetAttempt(),
		StopMethod:         status.GetStopMethod(),
		Deleting:           status.GetDeleting(),
		Replica:            status.GetReplica(),
		HealthProbeResults: status.GetHealthProbeResults(),
		Limits:             status.GetLimits(),
	}}
	if executable.GetSpec().GetStop() {
		r.cancelLaunch()
	}
	if status.GetStopMethod().GetForce() {
		r.forceStop()
	}
	r.changed.Notify()
}

func (r *runner) current() *v1.Executable {
	r.manager.mu.RLock()
	defer r.manager.mu.RUnlock()
	return r.latest
}

// awaitChange returns false if the agent is shutting down.
func (r *runner) awaitChange() bool {
	select {
	case <-r.changed:
		return true
	case <-r.manager.serving.Done():
		return false
	}
}

func (r *runner) shuttingDown() bool { return r.manager.serving.Err() != nil }

// work is the whole life of the runner.
func (r *runner) work() {
	defer r.forceStop()
	defer r.cancelLaunch()
	if run := r.start(); run != nil {
		r.supervise(run)
	}
	for !r.current().GetStatus().GetState().Ended() {
		if !r.awaitChange() {
			break
		}
	}
	r.peers.Close()
	r.logs.Close()
	if !r.unregister(false) {
		r.release()
		r.unregister(true)
	}
}

// unregister takes the runner off the manager's list. It returns false, and leaves it there,
// if the executable is being deleted and has yet to be released.
func (r *runner) unregister(released bool) bool {
	r.manager.mu.Lock()
	defer r.manager.mu.Unlock()
	if status := r.latest.GetStatus(); !released && status.GetDeleting() && status.GetState().Ended() {
		return false
	}
	delete(r.manager.runners, r.uid)
	return true
}

// release removes the files of an executable that is being deleted.
func (r *runner) release() {
	current := r.current()
	if err := disk.RemoveAll(r.folder); err != nil {
		r.logger().Error("a deleted executable's files stay", zap.Error(err))
	}
	released := &v1.ReportExecutableRequest_Released{}
	r.report(current, &v1.ReportExecutableRequest{Outcome: &v1.ReportExecutableRequest_Released_{Released: released}})
}

// report sends an outcome for the attempt in basis, which is the state that the runner acted on.
// So the server drops the report if the executable has moved on since.
func (r *runner) report(basis *v1.Executable, outcome *v1.ReportExecutableRequest) {
	if basis.GetMetadata().GetName() == "" {
		return // only its folder was left, and the server no longer has it
	}
	outcome.Name, outcome.Uid, outcome.Attempt = basis.GetMetadata().GetName(), r.uid, basis.GetStatus().GetAttempt()
	err := report.Deliver(r.node.Reporting, r.manager.server, kinds.RefOf(basis), outcome)
	if err != nil && r.node.Reporting.Err() == nil {
		r.logger().Error("a report was refused", zap.Error(err))
	}
}

func (r *runner) logger() *zap.Logger {
	return r.node.Logger.With(zap.Stringer("object", kinds.RefOf(r.current())))
}

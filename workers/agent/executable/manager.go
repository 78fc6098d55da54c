// Package executable is the state machine of an executable. It runs on a worker.
//
// A Manager (manager.go) gives each executable a runner (runner.go), which is one goroutine that goes through these steps once:
//
//	PENDING            prepare the launch, and report "waiting" or "starting"    start.go
//	STARTING           launch the program, or adopt that of an earlier agent     start.go
//	RUNNING, STOPPING  report probes, stop the program if asked, report its end  supervise.go
//	ended and deleted  remove the folder, and report "released"                  runner.go
//
// A program is launched at most once, and only after the server has logged STARTING. It outlives a crash of the agent.
package executable

import (
	"context"
	"maps"
	"path/filepath"
	"slices"
	"sync"

	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/workers/agent/node"
	"github.com/roost/roost/workers/protocol/report"
)

// Server is what the runners need of the server.
type Server interface {
	report.Sender
	// Secrets returns the resolved secrets of an executable. They are empty unless the one with that uid is on this worker.
	Secrets(ctx context.Context, executable kinds.Ref, uid string) (*v1.Confidences, error)
}

// Origin says whether an earlier agent may have launched an executable's program.
type Origin int

const (
	// Fresh means that none has.
	Fresh Origin = iota
	// AfterRestart means that one may have. It has if the folder has a record of the launch.
	AfterRestart
	// AfterReboot means that one may have. A missing record proves nothing, since records are not synced to disk.
	AfterReboot
)

// Manager keeps the runners of a worker's executables. It is safe for concurrent use.
type Manager struct {
	node   *node.Node
	server Server
	// serving ends with Shutdown.
	serving    context.Context
	endServing context.CancelFunc
	running    sync.WaitGroup

	mu      sync.RWMutex
	runners map[string]*runner // by uid
	// host is the worker's address for other machines, if it has one.
	host string
}

// NewManager returns a manager with no executables.
func NewManager(n *node.Node, server Server) *Manager {
	m := &Manager{node: n, server: server, runners: map[string]*runner{}}
	m.serving, m.endServing = context.WithCancel(context.Background())
	return m
}

// Dir has a folder for each executable, named by its uid.
func (m *Manager) Dir() string { return filepath.Join(m.node.Dir, "executables") }

func (m *Manager) folderOf(uid string) string { return filepath.Join(m.Dir(), uid) }

// Assign passes an executable's newest state to its runner, unless it is on another worker. It never blocks.
func (m *Manager) Assign(executable *v1.Executable) {
	if executable.GetStatus().GetWorker() != m.node.Name {
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.assignLocked(executable, Fresh)
}

// Sync assigns all of the worker's executables. Any other that has a runner, or one of the folders in Dir, is stopped and removed.
func (m *Manager) Sync(assigned []*v1.Executable, folders []string, host string, origin Origin) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.host = host
	all := map[string]*v1.Executable{}
	for _, uid := range slices.AppendSeq(folders, maps.Keys(m.runners)) {
		all[uid] = &v1.Executable{
			Metadata: &v1.Metadata{Uid: uid},
			Status:   &v1.ExecutableStatus{State: v1.Executable_UNKNOWN, Deleting: true},
		}
	}
	for _, executable := range assigned {
		all[executable.GetMetadata().GetUid()] = executable
	}
	for _, executable := range all {
		if executable.GetStatus().GetState() == v1.Executable_PENDING {
			m.assignLocked(executable, Fresh)
		} else {
			m.assignLocked(executable, origin)
		}
	}
}

// assignLocked starts a runner if the executable has none and there is something to do.
func (m *Manager) assignLocked(executable *v1.Executable, origin Origin) {
	uid, status := executable.GetMetadata().GetUid(), executable.GetStatus()
	r := m.runners[uid]
	if r == nil {
		mayStillRun := origin != Fresh && status.GetState() == v1.Executable_UNKNOWN
		nothingToDo := status.GetState().Ended() && !status.GetDeleting() && !mayStillRun
		if nothingToDo || m.serving.Err() != nil {
			return
		}
		r = newRunner(m, executable, origin)
		m.runners[uid] = r
		m.running.Go(r.work)
	}
	r.assignLocked(executable)
}

// Count is how many executables have a runner.
func (m *Manager) Count() int {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return len(m.runners)
}

// Output returns where an executable's logs and terminal are.
func (m *Manager) Output(uid string) node.Output {
	m.mu.RLock()
	defer m.mu.RUnlock()
	output := node.Output{Folder: m.folderOf(uid)}
	if r := m.runners[uid]; r != nil {
		output.Logs, output.Run = r.logs, r.run
	}
	return output
}

// Shutdown has every runner stop its program, and starts no more runners. It does not wait.
func (m *Manager) Shutdown() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.endServing()
}

// Wait follows Shutdown, and returns once every runner has ended.
func (m *Manager) Wait() { m.running.Wait() }

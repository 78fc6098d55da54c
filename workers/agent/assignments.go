package agent

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/sys/disk"
	"github.com/roost/roost/workers/agent/executable"
	"github.com/roost/roost/workers/runtime/process"
)

// Assignments is everything that the server has assigned to a worker.
type Assignments struct {
	Actors      []*v1.Actor
	Executables []*v1.Executable
	// Host is the worker's address for other machines, if it has one.
	Host string
}

// Sync gives the agent all of its assignments, and says that the worker's lease is valid. Whatever else is on
// the worker is ended and removed. The first call takes over from the agent that last used the directory.
// Sync does not wait for any of that.
func (a *Agent) Sync(assigned Assignments) error {
	actorFolders, actorsErr := folderNames(a.actors.Dir())
	runFolders, runsErr := folderNames(a.executables.Dir())
	origin, originErr := a.origin()
	if err := errors.Join(actorsErr, runsErr, originErr); err != nil {
		return err
	}
	a.executables.Sync(assigned.Executables, runFolders, assigned.Host, origin)
	a.actors.Sync(assigned.Actors, actorFolders, origin != executable.Fresh)
	a.inBackground(a.sweepCaches)
	a.node.Peers.NotifyAll()
	return nil
}

// AwaitTakeOver returns once each actor's program of an earlier agent is adopted or ended, and the server knows.
func (a *Agent) AwaitTakeOver() { a.actors.AwaitTakeOver() }

// Assign tells the agent that an actor has changed. Calls must come in log order. It never blocks.
func (a *Agent) Assign(changed *v1.Actor, traceparent string) { a.actors.Assign(changed, traceparent) }

// AssignExecutable is Assign for an executable. It is called for those of other workers too, since a program here
// may be waiting for their ports. Of one that is deleted or on another worker it needs only the metadata.
func (a *Agent) AssignExecutable(changed *v1.Executable) {
	a.node.Peers.Notify(kinds.RefOf(changed))
	a.executables.Assign(changed)
}

// Lapse says that the worker's lease has run out, so the server may soon run its actors elsewhere.
// Until the next Sync every actor is frozen, and all requests to actors are refused.
func (a *Agent) Lapse() { a.actors.Lapse() }

// origin tells, on the first call, whether the machine has rebooted since the last agent started.
func (a *Agent) origin() (executable.Origin, error) {
	if a.synced {
		return executable.Fresh, nil
	}
	a.synced = true
	bootFile, origin := filepath.Join(a.config.Dir, "boot"), executable.AfterReboot
	if last, err := os.ReadFile(bootFile); err == nil && len(last) > 0 && string(last) == process.BootID() {
		origin = executable.AfterRestart
	}
	return origin, errors.Join(
		os.MkdirAll(a.executables.Dir(), 0o700),
		disk.ReplaceUnsynced(bootFile, []byte(process.BootID())))
}

// folderNames takes a missing directory for an empty one.
func folderNames(dir string) (found []string, _ error) {
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		found = append(found, entry.Name())
	}
	if errors.Is(err, fs.ErrNotExist) {
		err = nil
	}
	return found, err
}

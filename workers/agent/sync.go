package agent

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/sys/disk"
	"github.com/roost/roost/workers/runtime/process"
)

// Standing is all that the log places on a worker.
type Standing struct {
	Actors      []*v1.Actor
	Executables []*v1.Executable
	// Host is the worker's address for other machines, if it has one.
	Host string
}

// Sync makes the worker as the log has it, under a lease that is good. What is not in
// the standing is ended and removed. The first call takes over from the agent that
// last used the directory. It does not wait for any of that.
func (a *Agent) Sync(standing Standing) error {
	actorUIDs, noActors := folderNames(a.actorsDir())
	runUIDs, noRuns := folderNames(a.runsDir())
	origin, err := a.origin()
	if err := errors.Join(noActors, noRuns, err); err != nil {
		return err
	}
	a.mu.Lock()
	a.lapsed, a.host = false, standing.Host
	a.syncActors(standing.Actors, actorUIDs, origin != fresh)
	a.syncRuns(standing.Executables, runUIDs, origin)
	if !a.closed {
		a.active.Go(func() { a.sweepHoldings(a.reporting) })
		a.active.Go(a.sweepCache)
	}
	a.mu.Unlock()
	a.heedLeaseAll()
	a.peers.changedAll()
	return nil
}

// TenantDeleted has the agent erase what it has cached of such tenants. It never blocks.
func (a *Agent) TenantDeleted() {
	a.prestarts.dropAll()
	a.mu.Lock()
	defer a.mu.Unlock()
	if !a.closed {
		a.active.Go(a.sweepCache)
	}
}

// AwaitTakeOver returns once each actor's program of an earlier agent is adopted or ended, and the log knows.
func (a *Agent) AwaitTakeOver() { a.takingOver.Wait() }

func folderNames(dir string) (names []string, _ error) {
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	if errors.Is(err, fs.ErrNotExist) {
		err = nil
	}
	return names, err
}

func (a *Agent) origin() (origin, error) {
	if a.synced {
		return fresh, nil
	}
	a.synced = true
	a.startPulse()
	bootFile, found := filepath.Join(a.config.Dir, "boot"), afterReboot
	if last, err := os.ReadFile(bootFile); err == nil && len(last) > 0 && string(last) == process.BootID() {
		found = afterRestart
	}
	return found, errors.Join(os.MkdirAll(a.runsDir(), 0o700), disk.ReplaceUnsynced(bootFile, []byte(process.BootID())))
}

// syncActors needs a.mu.
func (a *Agent) syncActors(actors []*v1.Actor, folders []string, inherited bool) {
	orders := map[string]*v1.Actor{}
	for uid := range a.tenders {
		folders = append(folders, uid)
	}
	for _, uid := range folders {
		orders[uid] = &v1.Actor{Metadata: &v1.Metadata{Uid: uid}}
	}
	for _, actor := range actors {
		orders[actor.GetMetadata().GetUid()] = actor
	}
	for _, actor := range orders {
		a.tend(actor, "", inherited)
	}
}

// syncRuns needs a.mu.
func (a *Agent) syncRuns(runs []*v1.Executable, folders []string, origin origin) {
	orders := map[string]*v1.Executable{}
	for uid := range a.keepers {
		folders = append(folders, uid)
	}
	for _, uid := range folders {
		orders[uid] = &v1.Executable{Metadata: &v1.Metadata{Uid: uid}, Status: &v1.ExecutableStatus{State: v1.Executable_UNKNOWN, Deleting: true}}
	}
	for _, run := range runs {
		orders[run.GetMetadata().GetUid()] = run
	}
	for _, run := range orders {
		if run.GetStatus().GetState() == v1.Executable_PENDING {
			a.keep(run, fresh)
		} else {
			a.keep(run, origin)
		}
	}
}

package agent

import (
	"errors"
	"os"
	"path/filepath"

	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/workers/snapshots"
)

// folder is all that a worker keeps of one actor.
type folder string

func (a *Agent) folderOf(uid string) folder { return folder(filepath.Join(a.actorsDir(), uid)) }

func (f folder) data() string     { return filepath.Join(string(f), "data") }
func (f folder) identity() string { return filepath.Join(string(f), "identity") }

// checkpoint, if it exists, is the memory that goes with the data directory as that is now.
func (f folder) checkpoint() snapshots.Checkpoint {
	return snapshots.Checkpoint(filepath.Join(string(f), "checkpoint"))
}

// spent is where a checkpoint goes when its program runs again.
func (f folder) spent() string { return filepath.Join(string(f), "checkpoint.spent") }

// writeIdentity gives the program its names in files, since restored memory keeps its old environment.
// They are in place before any of that memory runs, so a uid that has changed tells a copy that it is one.
func (f folder) writeIdentity(actor *v1.Metadata, sandboxed bool) error {
	if err := errors.Join(os.RemoveAll(f.identity()), os.Mkdir(f.identity(), 0o700)); err != nil {
		return err
	}
	var err error
	for name, value := range map[string]string{"actor": actor.GetName(), "tenant": actor.GetTenant(), "uid": actor.GetUid()} {
		err = errors.Join(err, os.WriteFile(filepath.Join(f.identity(), name), []byte(value), 0o600))
	}
	if sandboxed {
		// A read of gVisor's file waits for the next checkpoint, and then says whether this is the restored side.
		err = errors.Join(err, os.Symlink("/proc/gvisor/checkpoint", filepath.Join(f.identity(), "checkpoint")))
	}
	return err
}

// flag is an empty file in a folder, which tells the next agent something by being there.
type flag string

const (
	// flagStarting is set from a sandbox's launch until the log knows that it runs. Until then it has no memory of its own to lose.
	flagStarting flag = "starting"
	// flagRestoring is set while a sandbox is restored from a checkpoint that is in no snapshot.
	flagRestoring flag = "restoring"
	// flagKilled is set if the last program over the data directory outlasted its grace period.
	flagKilled flag = "killed"
)

func (f folder) set(name flag) error {
	return os.WriteFile(filepath.Join(string(f), string(name)), nil, 0o600)
}

func (f folder) has(name flag) bool {
	_, err := os.Stat(filepath.Join(string(f), string(name)))
	return err == nil
}

func (f folder) clear(names ...flag) {
	for _, name := range names {
		_ = os.Remove(filepath.Join(string(f), string(name))) // it was not set
	}
}

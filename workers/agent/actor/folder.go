package actor

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/sys/disk"
	"github.com/roost/roost/workers/agent/node"
	"github.com/roost/roost/workers/snapshots"
)

// folder is the directory in which a worker keeps an actor that is awake or has unsaved work.
// Besides what its methods name, it has the actor's logs and the launcher's records.
type folder string

// Dir has a folder for each such actor, named by its uid.
func (m *Manager) Dir() string { return filepath.Join(m.node.Dir, "actors") }

func (m *Manager) folderOf(uid string) folder { return folder(filepath.Join(m.Dir(), uid)) }

func (f folder) path(name string) string { return filepath.Join(string(f), name) }

// data is the program's data directory.
func (f folder) data() string { return f.path("data") }

// hasData is false only if the data directory is known not to exist.
func (f folder) hasData() bool {
	_, err := os.Stat(f.data())
	return !errors.Is(err, fs.ErrNotExist)
}

// checkpoint, if it exists, is the memory that matches the data directory as that is now.
func (f folder) checkpoint() snapshots.Checkpoint { return snapshots.Checkpoint(f.path("checkpoint")) }

// consumedCheckpoint is where the checkpoint is moved when a program starts, since it stops matching the data then.
func (f folder) consumedCheckpoint() string { return f.path("checkpoint.spent") }

func (f folder) replaceCheckpoint(with snapshots.Checkpoint) error {
	dir := string(f.checkpoint())
	return errors.Join(os.RemoveAll(dir), os.Rename(string(with), dir))
}

// staging is a temporary directory, for the copy that a live snapshot uploads or for a snapshot to compare with.
func (f folder) staging() string { return f.path("aside") }

// removeStaging ignores a failure: the directory then goes at its next use, or with the folder.
func (f folder) removeStaging() { _ = disk.RemoveAll(f.staging()) }

// identity is a directory that the program can read its names from.
func (f folder) identity() string { return f.path("identity") }

// writeIdentity gives the program its names in files, since restored memory keeps its old environment.
// They are in place before any of that memory runs, so a copy of an actor can tell by the uid that it is one.
func (f folder) writeIdentity(actor *v1.Metadata, sandboxed bool) error {
	if err := errors.Join(os.RemoveAll(f.identity()), os.Mkdir(f.identity(), 0o700)); err != nil {
		return err
	}
	var err error
	for name, value := range map[string]string{"actor": actor.GetName(), "tenant": actor.GetTenant(), "uid": actor.GetUid()} {
		err = errors.Join(err, os.WriteFile(filepath.Join(f.identity(), name), []byte(value), 0o600))
	}
	if sandboxed {
		// A read of this file of gVisor's waits for the next checkpoint, and then says whether the reader is the restored side.
		err = errors.Join(err, os.Symlink("/proc/gvisor/checkpoint", filepath.Join(f.identity(), "checkpoint")))
	}
	return err
}

// marker is an empty file in a folder: a flag that outlives the agent.
type marker string

const (
	// markerStarting is set from a sandbox's launch until its start is reported. The next agent does not
	// adopt such a sandbox, unless the actor's state shows that the report has arrived.
	markerStarting marker = "starting"
	// markerRestoring is set while a sandbox is restored from a checkpoint that is in no snapshot.
	markerRestoring marker = "restoring"
	// markerKilled is set if the last program over the data directory did not stop within its grace period.
	markerKilled marker = "killed"
	// markerFilledDisk is set if the last program was killed for filling the worker's disk.
	markerFilledDisk marker = node.FilledDiskFile
)

func (f folder) set(m marker) error { return os.WriteFile(f.path(string(m)), nil, 0o600) }

func (f folder) has(m marker) bool {
	_, err := os.Stat(f.path(string(m)))
	return err == nil
}

func (f folder) clear(markers ...marker) {
	for _, m := range markers {
		_ = os.Remove(f.path(string(m))) // it may not be set
	}
}

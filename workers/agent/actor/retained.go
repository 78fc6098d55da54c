package actor

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"go.uber.org/zap"

	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/syntax/sandboxes"
	"github.com/roost/roost/proto/sys/disk"
	"github.com/roost/roost/workers/runtime/launch"
)

// A worker retains an actor's volumes and salvaged data for as long as the actor exists, even while that sleeps or is elsewhere.
// An index has a file for each such actor, so that a worker which was away when the actor was deleted can remove them later.

// VolumeClass is a directory in which a worker makes volumes.
type VolumeClass struct {
	Dir string
	// Shared is set if other workers have the same directory.
	Shared bool
}

func (m *Manager) retainedIndex() string { return filepath.Join(m.node.Dir, "holders") }

// recordRetained adds an actor to the index. The file is empty and its name says all, so no crash leaves it half written.
func (m *Manager) recordRetained(actor *v1.Actor) error {
	if err := os.MkdirAll(m.retainedIndex(), 0o700); err != nil {
		return err
	}
	metadata := actor.GetMetadata()
	name := metadata.GetUid() + "." + metadata.GetTenant() + "." + metadata.GetName()
	return os.WriteFile(filepath.Join(m.retainedIndex(), name), nil, 0o600)
}

// prepareVolumes makes those of an actor's volumes that are new, and returns the paths of all. One that has gone missing is an error.
func (m *Manager) prepareVolumes(actor *v1.Actor, template *v1.Template) (paths []launch.Path, _ error) {
	for i, volume := range template.GetSpec().GetVolumes() {
		name := volume.GetName()
		class, declared := m.config.VolumeClasses[volume.GetStorageClass()]
		if !declared {
			return nil, apierr.New(v1.Error_FAILED_PRECONDITION, "the worker no longer has the storage class %q", volume.GetStorageClass())
		}
		path := filepath.Join(class.Dir, actor.GetMetadata().GetUid(), name)
		_, err := os.Stat(path)
		if errors.Is(err, fs.ErrNotExist) && actor.GetStatus().GetVolumes()[i].GetState() == v1.VolumeStatus_CREATED {
			return nil, apierr.New(v1.Error_FAILED_PRECONDITION,
				"volume %q is missing from %s; mount its disk, or make that directory to start with an empty one", name, path)
		}
		if err := errors.Join(m.recordRetained(actor), makeDurably(path, class.Dir)); err != nil {
			return nil, fmt.Errorf("volume %q could not be made: %w", name, err)
		}
		paths = append(paths, launch.Path{
			Variable: "ROOST_VOLUME_" + strings.ToUpper(strings.ReplaceAll(name, "-", "_")),
			Host:     path,
			Inside:   sandboxes.VolumesDir + "/" + name,
		})
	}
	return paths, nil
}

// makeDurably makes a directory that lies two levels under root, unless it exists, and syncs both levels.
func makeDurably(path, root string) error {
	if _, err := os.Stat(path); err == nil {
		return nil
	}
	if err := os.MkdirAll(path, 0o700); err != nil {
		return err
	}
	return errors.Join(disk.SyncDir(filepath.Dir(path)), disk.SyncDir(root))
}

// removeRetained removes the volumes and the salvaged data of a deleted actor, and only then its entry in the index.
func (m *Manager) removeRetained(uid string) {
	err := disk.RemoveAll(m.salvageDir(uid))
	for _, class := range m.config.VolumeClasses {
		err = errors.Join(err, disk.RemoveAll(filepath.Join(class.Dir, uid)))
	}
	if err != nil {
		m.node.Logger.Error("some files of a deleted actor stay until the worker next joins", zap.String("uid", uid), zap.Error(err))
		return
	}
	entries, _ := os.ReadDir(m.retainedIndex()) // a missing index is an empty one
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), uid+".") {
			_ = os.Remove(filepath.Join(m.retainedIndex(), entry.Name())) // the next sweep tries again
		}
	}
}

// sweepRetained removes what is retained for actors that no longer exist.
func (m *Manager) sweepRetained() {
	entries, _ := os.ReadDir(m.retainedIndex()) // a missing index is an empty one
	for _, entry := range entries {
		parts := strings.Split(entry.Name(), ".")
		if len(parts) != 3 {
			continue
		}
		uid, ref := parts[0], kinds.Actor.Ref(parts[1], parts[2])
		launchSpec, err := m.config.Server.LaunchSpec(m.node.Reporting, ref, uid)
		if err == nil && launchSpec.GetTemplate() == nil {
			m.removeRetained(uid)
		}
	}
}

package agent

import (
	"context"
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

// Holdings are what a worker keeps of an actor for as long as that exists: volumes and
// salvaged data. A file names each actor that has any, so that a worker which was
// away when the actor was deleted can remove them later.

// VolumeClass is a directory in which a worker makes volumes.
type VolumeClass struct {
	Dir    string
	Shared bool
}

func (a *Agent) holdersDir() string           { return filepath.Join(a.config.Dir, "holders") }
func (a *Agent) salvageDir(uid string) string { return filepath.Join(a.config.Dir, "salvage", uid) }

func (a *Agent) noteHolder(actor *v1.Actor) error {
	metadata := actor.GetMetadata()
	if err := os.MkdirAll(a.holdersDir(), 0o700); err != nil {
		return err
	}
	// All is in the name, which no crash leaves half written.
	return os.WriteFile(filepath.Join(a.holdersDir(), metadata.GetUid()+"."+metadata.GetTenant()+"."+metadata.GetName()), nil, 0o600)
}

func (a *Agent) prepareVolumes(actor *v1.Actor, template *v1.Template) (paths []launch.Path, _ error) {
	for i, volume := range template.GetSpec().GetVolumes() {
		class, declared := a.config.VolumeClasses[volume.GetStorageClass()]
		if !declared {
			return nil, apierr.New(v1.Error_FAILED_PRECONDITION, "the worker no longer has the storage class %q", volume.GetStorageClass())
		}
		path := filepath.Join(class.Dir, actor.GetMetadata().GetUid(), volume.GetName())
		_, err := os.Stat(path)
		if errors.Is(err, fs.ErrNotExist) && actor.GetStatus().GetVolumes()[i].GetState() == v1.VolumeStatus_CREATED {
			return nil, apierr.New(v1.Error_FAILED_PRECONDITION, "volume %q is missing from %s; mount its disk, or make that directory to start with an empty one", volume.GetName(), path)
		}
		if err := errors.Join(a.noteHolder(actor), makeDurably(path, class.Dir)); err != nil {
			return nil, fmt.Errorf("volume %q could not be made: %w", volume.GetName(), err)
		}
		paths = append(paths, launch.Path{
			Variable: "ROOST_VOLUME_" + strings.ToUpper(strings.ReplaceAll(volume.GetName(), "-", "_")), Host: path, Inside: sandboxes.VolumesDir + "/" + volume.GetName(),
		})
	}
	return paths, nil
}

// makeDurably makes a directory that lies two levels under root.
func makeDurably(path, root string) error {
	if _, err := os.Stat(path); err == nil {
		return nil
	}
	if err := os.MkdirAll(path, 0o700); err != nil {
		return err
	}
	return errors.Join(disk.SyncDir(filepath.Dir(path)), disk.SyncDir(root))
}

func (a *Agent) removeHoldings(uid string) {
	err := disk.RemoveAll(a.salvageDir(uid))
	for _, class := range a.config.VolumeClasses {
		err = errors.Join(err, disk.RemoveAll(filepath.Join(class.Dir, uid)))
	}
	if err != nil {
		a.config.Logger.Error("some files of a deleted actor stay until the worker next joins", zap.String("uid", uid), zap.Error(err))
		return
	}
	notes, _ := os.ReadDir(a.holdersDir()) // then there are none
	for _, note := range notes {
		if strings.HasPrefix(note.Name(), uid+".") {
			_ = os.Remove(filepath.Join(a.holdersDir(), note.Name())) // or else at the next sweep
		}
	}
}

// sweepHoldings removes those of the actors that no longer exist.
func (a *Agent) sweepHoldings(ctx context.Context) {
	notes, _ := os.ReadDir(a.holdersDir()) // then there are none
	for _, note := range notes {
		words := strings.Split(note.Name(), ".")
		if len(words) != 3 {
			continue
		}
		if brief, err := a.config.Server.Brief(ctx, kinds.Actor.Ref(words[1], words[2]), words[0]); err == nil && brief.GetTemplate() == nil {
			a.removeHoldings(words[0])
		}
	}
}

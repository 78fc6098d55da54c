package host

import (
	"errors"
	"os"
	"path/filepath"

	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/workers/internal/snapshots"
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
func (f folder) writeIdentity(actor *v1.Actor) error {
	if err := errors.Join(os.RemoveAll(f.identity()), os.Mkdir(f.identity(), 0o700)); err != nil {
		return err
	}
	return errors.Join(
		os.WriteFile(filepath.Join(f.identity(), "actor"), []byte(actor.GetMetadata().GetName()), 0o600),
		os.WriteFile(filepath.Join(f.identity(), "tenant"), []byte(actor.GetMetadata().GetTenant()), 0o600))
}

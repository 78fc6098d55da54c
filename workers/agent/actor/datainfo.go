package actor

import (
	"encoding/json"
	"errors"
	"os"

	"go.uber.org/zap"

	v1 "github.com/roost/roost/proto/roost/v1"
)

const dataInfoFile = "lineage.json"

// dataInfo says which data directory a folder holds. The server knows only the name of the worker
// that has an actor's unsaved work, and a worker of one name may have had several disks.
type dataInfo struct {
	Tenant string `json:"tenant"`
	Name   string `json:"name"`
	// Template is the one whose program runs over the directory.
	Template    string `json:"template,omitempty"`
	TemplateUID string `json:"templateUid,omitempty"`
	// Attempt is the one for which the directory was made.
	Attempt uint64 `json:"attempt"`
	// Unsaved is set from when its program takes requests until the directory is in a snapshot.
	Unsaved bool `json:"unsaved"`
}

// dataInfo is empty if the file is missing or torn. A power cut can do that, since the file is not synced.
func (f folder) dataInfo() (info dataInfo) {
	text, err := os.ReadFile(f.path(dataInfoFile))
	if err != nil || json.Unmarshal(text, &info) != nil {
		return dataInfo{}
	}
	return info
}

func (f folder) writeDataInfo(actor *v1.Actor, info dataInfo) error {
	info.Tenant, info.Name = actor.GetMetadata().GetTenant(), actor.GetMetadata().GetName()
	text, err := json.Marshal(info)
	if err != nil {
		return err
	}
	// The file is overwritten in place, since truncating it would make ext4 flush it. The spaces cover the end of a longer text.
	file, err := os.OpenFile(f.path(dataInfoFile), os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	_, err = file.Write(append(text, "    "...))
	return errors.Join(err, file.Close())
}

func (r *runner) markSaved(actor *v1.Actor, dataAttempt uint64) {
	r.updateDataInfo(actor, dataAttempt, false)
}
func (r *runner) markUnsaved(actor *v1.Actor, dataAttempt uint64) {
	r.updateDataInfo(actor, dataAttempt, true)
}

func (r *runner) updateDataInfo(actor *v1.Actor, dataAttempt uint64, unsaved bool) {
	info := r.folder.dataInfo()
	info.Attempt, info.Unsaved = dataAttempt, unsaved
	if err := r.folder.writeDataInfo(actor, info); err != nil {
		r.logger.Warn("the worker cannot note whether the actor's data is saved", zap.Error(err))
	}
}

// hasNewestData reports whether the folder holds the very data directory that the server takes for the actor's newest.
// A directory with no record is taken to be that one.
func (r *runner) hasNewestData(actor *v1.Actor) bool {
	if actor.GetStatus().GetUnsavedOn() != r.node.Name || !r.folder.hasData() {
		return false
	}
	attempt := r.folder.dataInfo().Attempt
	return attempt == 0 || attempt == actor.GetStatus().GetDataAttempt()
}

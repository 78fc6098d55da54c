package agent

import (
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"go.uber.org/zap"

	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
)

// lineage says which data directory a folder holds. The log names only the worker,
// and one name may have had several disks.
type lineage struct {
	Tenant string `json:"tenant"`
	Name   string `json:"name"`
	// Template runs over it.
	Template    string `json:"template,omitempty"`
	TemplateUID string `json:"templateUid,omitempty"`
	// Attempt is the one for which the directory was made.
	Attempt uint64 `json:"attempt"`
	// Unsaved is set from when its program serves until it is in a snapshot.
	Unsaved bool `json:"unsaved"`
}

func (f folder) lineageFile() string { return filepath.Join(string(f), "lineage.json") }

// lineage is empty if a power cut has taken it, since it is not synced.
func (f folder) lineage() (found lineage) {
	if text, err := os.ReadFile(f.lineageFile()); err != nil || json.Unmarshal(text, &found) != nil {
		return lineage{}
	}
	return found
}

func (f folder) writeLineage(actor *v1.Actor, noted lineage) error {
	noted.Tenant, noted.Name = actor.GetMetadata().GetTenant(), actor.GetMetadata().GetName()
	text, err := json.Marshal(noted)
	if err != nil {
		return err
	}
	// Written over, and never shorter, since truncating a file makes ext4 flush it.
	file, err := os.OpenFile(f.lineageFile(), os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	_, err = file.Write(append(text, "    "...))
	return errors.Join(err, file.Close())
}

func (t *tender) noteSaved(actor *v1.Actor, attempt uint64, saved bool) {
	noted := t.folder.lineage()
	noted.Attempt, noted.Unsaved = attempt, !saved
	if err := t.folder.writeLineage(actor, noted); err != nil {
		t.logger.Warn("the worker cannot note whether the actor's data is saved", zap.Error(err))
	}
}

// hasUnsaved reports whether the folder holds the very data that the log takes for the actor's newest.
func (t *tender) hasUnsaved(actor *v1.Actor) bool {
	if _, err := os.Stat(t.folder.data()); errors.Is(err, fs.ErrNotExist) || actor.GetStatus().GetUnsavedOn() != t.agent.config.Name {
		return false
	}
	attempt := t.folder.lineage().Attempt
	return attempt == 0 || attempt == actor.GetStatus().GetDataAttempt()
}

// rescue comes before a folder is removed that the log does not know as holding anything.
// It sets aside work of an actor that still exists, and returns false if it could not.
func (t *tender) rescue() bool {
	found := t.folder.lineage()
	if !found.Unsaved {
		return true
	}
	actor := &v1.Actor{Metadata: &v1.Metadata{Tenant: found.Tenant, Name: found.Name, Uid: t.uid}}
	brief, err := t.agent.config.Server.Brief(t.agent.reporting, kinds.RefOf(actor), t.uid)
	return err == nil && (brief.GetTemplate() == nil || t.salvage(actor))
}

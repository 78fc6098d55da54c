//go:build linux

package sandbox

import (
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	specs "github.com/opencontainers/runtime-spec/specs-go"

	"github.com/roost/roost/workers/runtime/cgroup"
)

const (
	recordFile = "sandbox.json"
	// runDir is short, since runsc puts a socket there, and a socket's path has about 100 bytes.
	runDir = "/run"
)

// record names all that a sandbox has outside its folder. It is written before any of
// that is made, and not synced, since none of it outlives a power cut.
type record struct {
	ID    string       `json:"id"`
	Group cgroup.Group `json:"group"`
}

func (r record) stateDir() string { return filepath.Join(runDir, r.ID) }

func (r record) scratchDir() string { return filepath.Join(r.stateDir(), "stage") }

// memoryLink is where the runsc of a warm sandbox looks for its checkpoint.
func (r record) memoryLink() string { return filepath.Join(r.stateDir(), "memory") }

func (r record) write(folder string) error {
	text, err := json.Marshal(r)
	return errors.Join(err, os.WriteFile(filepath.Join(folder, recordFile), text, 0o600))
}

func readJSON[T record | specs.Spec](name string) (found T, ok bool) {
	text, err := os.ReadFile(name)
	return found, err == nil && json.Unmarshal(text, &found) == nil
}

// remove kills the sandbox and removes all that the record names. The record goes last, so that a failure can be
// retried.
func (r record) remove(folder string) error {
	if err := errors.Join(r.Group.Remove(), os.RemoveAll(r.stateDir())); err != nil {
		return err
	}
	if err := os.Remove(filepath.Join(folder, recordFile)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// EndLeftovers kills and removes what is left of the sandbox in a Spec.Folder, if anything.
func EndLeftovers(folder string) error {
	if found, ok := readJSON[record](filepath.Join(folder, recordFile)); ok && found.ID != "" {
		return found.remove(folder)
	}
	return nil
}

package sandbox

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	v1 "github.com/roost/roost/proto/roost/v1"
)

// ErrMismatch marks a checkpoint that is intact, but cannot be restored on this worker.
var ErrMismatch = errors.New("its saved memory does not fit this worker")

// needsFile lies beside gVisor's own files in a checkpoint. A running sandbox has one in its folder too, for a worker
// that adopts it.
const needsFile = "needs.json"

// linkerCache changes whenever any library is installed on the worker. gVisor always has it open, since it
// is a mount, but a program reads it only while it loads a library. So no checkpoint depends on it.
const linkerCache = "/etc/ld.so.cache"

// needs is what a checkpoint requires of the worker that restores it.
type needs struct {
	RunscBuild  string `json:"runscBuild"`
	CPUFeatures string `json:"cpuFeatures"`
	// VirtualInodes is set if its files keep their inode numbers across a restore. A sandbox gets that at its
	// boot, and memory that was saved without it stays so.
	VirtualInodes bool `json:"virtualInodes,omitempty"`
	// Files are those of the worker that the program has open or mapped. A checkpoint has only
	// their names, and gVisor would go on with whatever has such a name by then.
	Files []hostFile `json:"files"`
}

// hostFile identifies a file of the worker by its content, and by its path in the sandbox.
type hostFile struct {
	Path     string `json:"path"`
	Size     int64  `json:"size"`
	Checksum uint32 `json:"crc32c"`
}

func (n needs) platform() *v1.SandboxPlatform {
	return &v1.SandboxPlatform{RunscBuild: n.RunscBuild, CpuFeatures: n.CPUFeatures}
}

func readNeeds(dir string) (found needs, _ error) {
	text, err := os.ReadFile(filepath.Join(dir, needsFile))
	if err == nil {
		err = json.Unmarshal(text, &found)
	}
	if err != nil {
		return found, fmt.Errorf("its checkpoint cannot be read: %w", err)
	}
	found.Files = slices.DeleteFunc(found.Files, func(file hostFile) bool { return file.Path == linkerCache })
	return found, nil
}

func (n needs) write(dir string) error {
	text, err := json.Marshal(n)
	return errors.Join(err, os.WriteFile(filepath.Join(dir, needsFile), text, 0o600))
}

// Needs returns what the checkpoint in a directory needs of a worker.
func Needs(dir string) (*v1.SandboxPlatform, error) {
	found, err := readNeeds(dir)
	return found.platform(), err
}

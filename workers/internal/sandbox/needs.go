package sandbox

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	v1 "github.com/roost/roost/proto/roost/v1"
)

// ErrMismatch marks a checkpoint that is whole, and cannot be restored here.
var ErrMismatch = errors.New("its saved memory does not fit this worker")

// needsFile lies beside gVisor's own files in a checkpoint.
const needsFile = "needs.json"

type needs struct {
	RunscBuild  string `json:"runscBuild"`
	CPUFeatures string `json:"cpuFeatures"`
	// Files are those of the worker that the program has open or mapped. A checkpoint has only
	// their names, and gVisor would go on with whatever has such a name by then.
	Files []shownFile `json:"files"`
}

type shownFile struct {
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
	return found, nil
}

// Needs returns what the checkpoint in a directory needs of a worker.
func Needs(dir string) (*v1.SandboxPlatform, error) {
	found, err := readNeeds(dir)
	return found.platform(), err
}

package keys

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/roost/roost/proto/sys/disk"
)

const suffix = ".key"

// Folder is the vault of a server that has no peers: a file for each key. It need not exist.
type Folder string

func (f Folder) path(name string) string { return filepath.Join(string(f), filepath.Base(name)+suffix) }

// Load implements Vault.
func (f Folder) Load(name string) ([]byte, error) { return os.ReadFile(f.path(name)) }

// Add implements Vault.
func (f Folder) Add(name string, key []byte) error {
	if _, err := os.Stat(f.path(name)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	dir := string(f)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	return errors.Join(disk.WriteFile(f.path(name), key), disk.SyncDir(filepath.Dir(dir)))
}

// Names implements Vault.
func (f Folder) Names() (names []string, _ error) {
	entries, err := os.ReadDir(string(f))
	for _, entry := range entries {
		if name, isKey := strings.CutSuffix(entry.Name(), suffix); isKey {
			names = append(names, name)
		}
	}
	if errors.Is(err, fs.ErrNotExist) {
		err = nil
	}
	return names, err
}

// Erase implements Vault.
func (f Folder) Erase(name string) error {
	if err := os.Remove(f.path(name)); err != nil {
		return err
	}
	return disk.SyncDir(string(f))
}

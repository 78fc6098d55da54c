package datadir

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/roost/roost/proto/sys/disk"
)

// Store is where the directory's log keeps its snapshots, if not in the directory. It holds no credential.
type Store struct {
	Location   string `json:"location"`
	Endpoint   string `json:"endpoint,omitempty"`
	Region     string `json:"region,omitempty"`
	UseRole    bool   `json:"useRole,omitempty"`
	Addressing string `json:"addressing,omitempty"`
	Encryption string `json:"encryption,omitempty"`
}

func (d Dir) storeFile() string { return d.path("store.json") }

// Store returns the one that was last used.
func (d Dir) Store() (store Store, _ error) {
	text, err := readLine(d.storeFile())
	if errors.Is(err, fs.ErrNotExist) {
		return Store{}, nil
	}
	if err == nil && json.Unmarshal([]byte(text), &store) != nil {
		err = fmt.Errorf("%s is damaged; remove it, and name the store with --snapshot-store", d.storeFile())
	}
	return store, err
}

// RememberStore needs the lock.
func (d Dir) RememberStore(store Store) error {
	if known, err := d.Store(); err == nil && known == store {
		return nil
	}
	if store.Location == "" {
		return os.RemoveAll(d.storeFile())
	}
	text, err := json.Marshal(store)
	if err != nil {
		return err
	}
	return disk.WriteFile(d.storeFile(), append(text, '\n'))
}

// Reserve is a file that the server gives up when the disk is nearly full.
func (d Dir) Reserve() string { return d.path("reserve") }

// BackupList is where a backup notes what it has to copy.
func (d Dir) BackupList() string { return d.path("backup.list") }

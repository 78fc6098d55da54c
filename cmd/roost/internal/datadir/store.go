package datadir

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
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

// Store returns the snapshot store that was last used, or the zero value for the one in the directory.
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

// RememberStore records the snapshot store that is in use. It needs the lock.
func (d Dir) RememberStore(store Store) error {
	if known, err := d.Store(); err == nil && known == store {
		return nil
	}
	if store.Location == "" {
		return os.RemoveAll(d.storeFile())
	}
	return writeJSON(d.storeFile(), store)
}

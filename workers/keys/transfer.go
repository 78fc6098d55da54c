package keys

import (
	"errors"
	"io/fs"
)

// Export returns every key in the clear, by owner, for a backup.
func (r *Ring) Export() (map[string][]byte, error) {
	owners, err := r.Owners()
	if err != nil {
		return nil, err
	}
	exported := map[string][]byte{}
	for _, owner := range owners {
		key, err := r.vault.Load(owner)
		if err == nil {
			exported[owner] = key
		} else if !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
	}
	return exported, nil
}

// Import adds a key that Export gave, durably, unless its owner has one.
func (r *Ring) Import(owner string, key []byte) error {
	r.making.Lock()
	defer r.making.Unlock()
	return r.vault.Add(owner, key)
}

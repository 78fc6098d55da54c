package workers

// Export returns every key in the clear, by owner, for a backup.
func (k *Keys) Export() (map[string][]byte, error) { return k.ring.Export() }

// Import adds a key from a backup.
func (k *Keys) Import(owner string, key []byte) error { return k.ring.Import(owner, key) }

package keys

// Vault is where keys are kept. What it has written is durable. An error with the code UNAVAILABLE may be transient.
type Vault interface {
	// Load returns fs.ErrNotExist for a name without a key.
	Load(name string) ([]byte, error)
	// Add leaves a key that is there already as it is. Calls must not overlap.
	Add(name string, key []byte) error
	Names() ([]string, error)
	Erase(name string) error
}

// Move takes all keys from one vault to another. It is safe to repeat.
func Move(from, to Vault) error {
	names, err := from.Names()
	for i := 0; i < len(names) && err == nil; i++ {
		var key []byte
		if key, err = from.Load(names[i]); err == nil {
			err = to.Add(names[i], key)
		}
		if err == nil {
			err = from.Erase(names[i])
		}
	}
	return err
}

//go:build !linux

package launch

// lockPort has nothing to lock with here.
func lockPort(uint32) (unlock func(), ours bool) { return func() {}, true }

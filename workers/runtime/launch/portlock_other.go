//go:build !linux

package launch

// lockPort always succeeds, since only Linux has abstract sockets.
func lockPort(uint32) (unlock func(), ours bool) { return func() {}, true }

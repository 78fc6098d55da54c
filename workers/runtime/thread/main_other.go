//go:build !linux

package thread

func isMain() bool { return false }

//go:build !linux

package host

func backlogFull(int) bool { return false }

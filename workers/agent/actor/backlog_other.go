//go:build !linux

package actor

func backlogFull(int) bool { return false }

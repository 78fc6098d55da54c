//go:build !linux

package agent

func backlogFull(int) bool { return false }

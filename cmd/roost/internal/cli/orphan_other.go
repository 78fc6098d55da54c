//go:build !linux

package cli

import "syscall"

// dieWithParent needs Linux.
func dieWithParent() *syscall.SysProcAttr { return nil }

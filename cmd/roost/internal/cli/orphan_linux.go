package cli

import "syscall"

// dieWithParent keeps a command from using an item whose lease nobody renews.
func dieWithParent() *syscall.SysProcAttr { return &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL} }

package process

import "syscall"

// view is a copy of the tree that a goroutine other than the one that stops the program may use.
func (p *Process) view() *tree { return &tree{identity: p.tree.identity} }

// Pids are those of the program and its descendants. Any goroutine may call it.
func (p *Process) Pids() []int {
	pids, _ := p.view().members() // then none are known
	return pids
}

// Kill sends SIGKILL to the program and its descendants, and does not wait. Any goroutine may call it. Stop must still follow.
func (p *Process) Kill() {
	view := p.view()
	pids, _ := view.members() // then only its group is reached
	view.signal(pids, syscall.SIGKILL)
	view.killBlindly(p.exited)
}

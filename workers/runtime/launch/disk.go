package launch

import (
	"github.com/roost/roost/workers/runtime/process"
)

// killable is an instance on this machine. An IDE's is none.
type killable interface {
	Pids() []int
	Kill()
}

// Pids are those of the program's processes on the worker. Any goroutine may call it.
func (r *Run) Pids() []int {
	if p, ok := r.instance.(killable); ok {
		return p.Pids()
	}
	return nil
}

// KillForDisk kills a program that is filling the worker's disk, so that its Exit says so. Any goroutine may call it.
func (r *Run) KillForDisk() {
	if p, ok := r.instance.(killable); ok {
		r.filledDisk.Store(true)
		p.Kill()
	}
}

func (r *Run) blameDisk(exit process.Exit) process.Exit {
	if exit.Over == nil && r.filledDisk.Load() {
		exit.Over = &process.Excess{Disk: true}
	}
	return exit
}

// MemoryBytes is about what a checkpoint of a sandbox would take, and 0 for any other program.
func (r *Run) MemoryBytes() int64 {
	if box, ok := r.instance.(interface{ MemoryBytes() int64 }); ok {
		return box.MemoryBytes()
	}
	return 0
}

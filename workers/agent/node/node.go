// Package node has what the runners of actors and of executables share on one worker: the launcher,
// the disk guard, the lookup of other executables and the stages of a shutdown. It runs on a worker.
package node

import (
	"context"

	"go.uber.org/zap"

	"github.com/roost/roost/workers/agent/diskguard"
	"github.com/roost/roost/workers/runtime/logs"
)

// Node is the worker as a runner sees it.
type Node struct {
	// Name is the worker's name.
	Name string
	// Dir is the worker's own directory.
	Dir       string
	Logger    *zap.Logger
	Launcher  Launcher
	Peers     *Peers
	DiskGuard *diskguard.Guard

	// Reporting bounds calls to the server. It ends as soon as the agent closes.
	Reporting context.Context
	// Graceful bounds work that a newer assignment must not interrupt, such as a program's time to stop.
	// It ends one grace period after Reporting.
	Graceful context.Context
}

// Output is where the logs and the terminal of an actor or an executable are found.
type Output struct {
	Folder string
	// Logs is nil if they are not open. Their files are then read from Folder.
	Logs *logs.Set
	// Run is nil if no program has been launched, or its runner has let go of it.
	Run Run
}

// Signal wakes a runner's goroutine. It carries no value: the runner reads the newest state
// when it wakes, so any number of changes need only one pending signal.
type Signal chan struct{}

// NewSignal returns a signal that is not pending.
func NewSignal() Signal { return make(Signal, 1) }

// Notify makes the signal pending. It never blocks.
func (s Signal) Notify() {
	select {
	case s <- struct{}{}:
	default:
	}
}

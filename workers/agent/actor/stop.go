package actor

import (
	"context"
	"time"

	"go.uber.org/zap"

	"github.com/roost/roost/workers/runtime/process"
)

// stop ends the program, if there is one. Open requests get the time in drain, and then the program gets SIGTERM and
// its grace period. Once ctx ends both are cut short, and it is killed. After an error the program may still run.
func (r *runner) stop(ctx context.Context, drain time.Duration) (killed bool, err error) {
	p := r.program
	if p == nil {
		return false, nil
	}
	gracefully := ctx.Err() == nil
	p.beginStop(gracefully)
	r.deactivate(ctx, drain)
	killed, err = p.run.Stop(ctx, process.Stop{Grace: p.run.Grace()})
	if gracefully && killed && p.run.Grace() > 0 {
		r.markKilled()
	}
	r.setProgram(nil)
	p.logs.Close()
	p.run.Close()
	r.uploadLogs() // in the background, while the snapshot is saved
	return killed, err
}

// stopOrLog is stop for a caller that can do nothing about an error.
func (r *runner) stopOrLog(ctx context.Context) {
	if _, err := r.stop(ctx, 0); err != nil {
		r.logger.Error("the program could not be ended", zap.Error(err))
	}
}

// kill ends the program, if there is one, with no grace period.
func (r *runner) kill() { r.stopOrLog(noWait()) }

// noWait returns a context that has ended. A step that waits until its context ends then skips the wait.
func noWait() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return ctx
}

func (r *runner) markKilled() {
	if err := r.folder.set(markerKilled); err != nil {
		r.logger.Error("the program outlasted its grace period, and the worker cannot note that", zap.Error(err))
	}
}

// preserve freezes a sandbox that may not run here for now, and keeps its memory for a later resume or suspend.
func (r *runner) preserve() {
	r.deactivate(noWait(), 0)
	if err := r.program.freezeFor(reasonPaused); err != nil {
		r.logger.Error("a sandbox that should be frozen runs on, without requests", zap.Error(err))
	}
	r.program.preserved = true
}

// shutDown is the runner's last step. A sandbox's memory goes to the folder or, failing that, stays frozen
// for the next agent to adopt. Any other program is stopped gracefully, so it can still save to its data directory.
func (r *runner) shutDown() {
	if r.program.hasMemory() && (r.program.ready || r.program.onlyCopy || r.folder.dataInfo().Unsaved) {
		err := r.checkpoint(noWait())
		if err != nil && r.program.hasMemory() {
			r.logger.Warn("the sandbox stays frozen until the worker's next start", zap.Error(err))
			return
		}
	}
	r.stopOrLog(r.node.Graceful)
}

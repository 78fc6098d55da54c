package actor

import (
	"context"
	"time"

	"go.uber.org/zap"

	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/sys/disk"
	"github.com/roost/roost/workers/runtime/logs"
)

// An actor's logs are in its folder, and their end is uploaded whenever its program has ended.
// The next worker begins with that, so offsets and line numbers continue from start to start.

// logUploadTimeout bounds how long logs may hold up an actor's report.
const logUploadTimeout = 10 * time.Second

// logUpload is what the server has of an actor's logs, or is being sent.
type logUpload struct {
	size int64
	// done is nil if this runner has sent nothing.
	done chan struct{}
}

func (u logUpload) await() {
	if u.done != nil {
		<-u.done
	}
}

// uploadLogs begins to send the end of the logs, if they have grown, and returns the newest upload. No program may be running.
func (r *runner) uploadLogs() logUpload {
	m := r.manager
	m.mu.RLock()
	actor, placedHere := r.assignment, r.placedHere
	m.mu.RUnlock()
	if !placedHere || actor.GetStatus().GetState() == v1.Actor_DELETING || actor.GetStatus().GetGolden() {
		return r.logUpload
	}
	set := r.node.Launcher.Logs(string(r.folder))
	if set.Size() <= r.logUpload.size {
		return r.logUpload
	}
	earlier, excerpt, done := r.logUpload, set.Excerpt(), make(chan struct{})
	r.logUpload = logUpload{size: logs.SizeOf(excerpt), done: done}
	m.running.Go(func() {
		defer close(done)
		earlier.await()
		ctx, cancel := context.WithTimeout(r.node.Reporting, logUploadTimeout)
		defer cancel()
		err := m.config.Server.KeepLogs(ctx, kinds.RefOf(actor), r.uid, excerpt)
		if err != nil && r.node.Reporting.Err() == nil {
			r.logger.Warn("the newest of the actor's logs will not outlive its time on this worker", zap.Error(err))
		}
	})
	return r.logUpload
}

// clearFolder leaves only the end of the logs in the folder. That is the server's copy, unless a start that has just failed has added to it.
func (r *runner) clearFolder(stored *v1.KeptLogs) error {
	r.logUpload.size = logs.SizeOf(stored)
	if own := r.node.Launcher.Logs(string(r.folder)); own.Size() > r.logUpload.size {
		stored = own.Excerpt()
	}
	if err := disk.RemoveAll(string(r.folder)); err != nil {
		return err
	}
	return logs.Restore(string(r.folder), stored)
}

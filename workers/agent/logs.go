package agent

import (
	"context"
	"time"

	"go.uber.org/zap"

	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/sys/disk"
	"github.com/roost/roost/workers/runtime/logs"
)

// An actor's logs are in its folder, and their end goes to the server whenever its program has
// ended. The next worker begins with that, so offsets and line numbers go on from start to start.

// keepTimeout bounds how long logs may hold up an actor's report.
const keepTimeout = 10 * time.Second

// keptLogs is what the server has of an actor's logs, or is getting.
type keptLogs struct {
	size int64
	// sent is nil if nothing was sent.
	sent chan struct{}
}

func (k keptLogs) await() {
	if k.sent != nil {
		<-k.sent
	}
}

// keepLogs begins to send the server the end of the logs, if they have grown. No program may be running.
func (t *tender) keepLogs() keptLogs {
	a := t.agent
	a.mu.RLock()
	actor, mine := t.order, t.mine
	a.mu.RUnlock()
	if !mine || actor.GetStatus().GetState() == v1.Actor_DELETING || actor.GetStatus().GetGolden() {
		return t.kept
	}
	set := a.launcher.Logs(string(t.folder))
	if set.Size() <= t.kept.size {
		return t.kept
	}
	earlier, excerpt, sent := t.kept, set.Excerpt(), make(chan struct{})
	t.kept = keptLogs{size: logs.SizeOf(excerpt), sent: sent}
	a.active.Go(func() {
		defer close(sent)
		earlier.await()
		ctx, cancel := context.WithTimeout(a.reporting, keepTimeout)
		defer cancel()
		if err := a.config.Server.KeepLogs(ctx, kinds.RefOf(actor), t.uid, excerpt); err != nil && a.reporting.Err() == nil {
			t.logger.Warn("the newest of the actor's logs will not outlive its time on this worker", zap.Error(err))
		}
	})
	return t.kept
}

// clearFolder leaves only the end of the logs: the server's, unless a start that has just failed has added to them.
func (t *tender) clearFolder(stored *v1.KeptLogs) error {
	t.kept.size = logs.SizeOf(stored)
	if own := t.agent.launcher.Logs(string(t.folder)); own.Size() > t.kept.size {
		stored = own.Excerpt()
	}
	if err := disk.RemoveAll(string(t.folder)); err != nil {
		return err
	}
	return logs.Restore(string(t.folder), stored)
}

// ReadActorLog implements ingress.Ingress.
func (a *Agent) ReadActorLog(ctx context.Context, call *v1.ActorLogCall, each func(*v1.LogPiece) error) error {
	found := a.inspect(&v1.IngressCall_Target{Kind: string(kinds.Actor), Uid: call.GetUid()})
	if found.logs == nil {
		found.logs = a.launcher.Logs(found.folder)
		found.logs.Close()
		// A folder that is being filled or removed may hold less than the server does.
		if stream := found.logs.Stream(call.GetRequest().GetSource()); stream == nil || stream.Size() < max(1, call.GetRequest().GetOffset()) {
			return nil
		}
	}
	return found.logs.Send(ctx, call, each)
}

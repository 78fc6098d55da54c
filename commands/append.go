package commands

import (
	"context"
	"errors"
	"fmt"
	"time"

	"go.uber.org/zap"

	"github.com/roost/roost/events"
	"github.com/roost/roost/proto/apierr"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/sys/retry"
)

// resendBackoff paces the repeats of a commit that the log did not confirm.
var resendBackoff = retry.Backoff{First: 100 * time.Millisecond, Max: 100 * time.Millisecond}

var errInDoubt = apierr.New(v1.Error_UNAVAILABLE, "the log is not answering, so the outcome is unknown; retry with the same command id")

// commit makes a batch durable, and then visible.
func (w *Writer) commit(ctx context.Context, b *batch) error {
	began := time.Now()
	sealed, err := events.Seal(w.config.Store.Head(), b.commit)
	if err != nil {
		return err
	}
	w.attempted.Store(sealed.GetSequence())
	err = w.appendAndPrefetch(ctx, b, sealed)
	if errors.Is(err, events.ErrInDoubt) && ctx.Err() == nil {
		w.config.Logger.Warn("sending a commit again", zap.Uint64("sequence", sealed.GetSequence()), zap.Error(err))
		w.abandon(b)
		err = w.resend(ctx, sealed)
	}
	if err != nil {
		return fmt.Errorf("append commit %d: %w", sealed.GetSequence(), err)
	}
	w.peers.Share(sealed)
	w.lastCommit.commands, w.lastCommit.took = len(b.commands), time.Since(began)
	w.metrics.committed(sealed, w.lastCommit.took)
	return b.txn.Commit(sealed)
}

// appendAndPrefetch appends a batch. While the log syncs, it reads the objects that the queued commands name,
// so that the next batch finds them in the cache. After a batch of one command there is nobody to read for.
func (w *Writer) appendAndPrefetch(ctx context.Context, b *batch, sealed events.Sealed) error {
	for range len(w.queue.prefetch) - len(w.queue.commands) {
		<-w.queue.prefetch // its command has left the queue
	}
	if len(b.commands) > 1 {
		// The channel has no buffer, so the send returns only when the goroutine has stopped using the transaction.
		appended := make(chan struct{})
		defer func() { appended <- struct{}{} }()
		go func() {
			for {
				select {
				case ref := <-w.queue.prefetch:
					b.txn.Get(ref)
				case <-appended:
					return
				}
			}
		}()
	}
	return w.config.Log.Append(ctx, sealed)
}

// resend appends the same bytes until the log confirms or refuses them, or the configured time is up.
// Nothing else can be decided meanwhile, since the first try may still land.
func (w *Writer) resend(ctx context.Context, sealed events.Sealed) (err error) {
	w.queue.pause(errInDoubt)
	defer w.queue.pause(nil)
	w.refuseQueued(errInDoubt)
	ctx, cancel := context.WithTimeout(ctx, w.config.ResendTimeout)
	defer cancel()
	for range resendBackoff.Attempts(ctx) {
		err = w.config.Log.Append(ctx, sealed)
		if !errors.Is(err, events.ErrInDoubt) {
			break
		}
	}
	return err
}

// abandon tells a batch's callers that their outcome is unknown.
func (w *Writer) abandon(b *batch) {
	for _, c := range b.commands {
		w.finish(c, result{err: errInDoubt})
	}
	b.commands = nil
}

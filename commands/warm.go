package commands

import (
	"context"

	"github.com/roost/roost/events"
)

// appendWarming appends a batch. Meanwhile it reads the objects of the commands that are
// queued, so that the next batch finds them in the cache. A lone caller has none to gain from.
func (w *Writer) appendWarming(ctx context.Context, b *batch, sealed events.Sealed) error {
	for range len(w.queue.arrivals) - len(w.queue.commands) {
		<-w.queue.arrivals // decided already
	}
	if len(b.commands) > 1 {
		appended := make(chan struct{})
		defer func() { appended <- struct{}{} }() // which also takes the transaction back
		go func() {
			for {
				select {
				case ref := <-w.queue.arrivals:
					b.txn.Get(ref)
				case <-appended:
					return
				}
			}
		}()
	}
	return w.config.Log.Append(ctx, sealed)
}

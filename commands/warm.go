package commands

import "github.com/roost/roost/projections"

// warm reads the objects of the commands that arrive while a commit is synced, so that the next
// batch finds them in the cache. The transaction is its own until stop returns.
func (w *Writer) warm(txn *projections.Txn) (stop func()) {
	for range len(w.queue.arrivals) - len(w.queue.commands) {
		<-w.queue.arrivals // decided already
	}
	enough := make(chan struct{})
	go func() {
		for {
			select {
			case ref := <-w.queue.arrivals:
				txn.Get(ref)
			case <-enough:
				return
			}
		}
	}()
	return func() { enough <- struct{}{} }
}

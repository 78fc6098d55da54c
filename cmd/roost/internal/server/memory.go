package server

import (
	"context"
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"time"
)

// trimWhenQuiet gives the memory of a burst back to the machine once the burst is
// over. The programs need it more, and the runtime would keep it for minutes.
func trimWhenQuiet(ctx context.Context) error {
	const (
		interval   = 4 * time.Second
		quietBytes = 1 << 20  // allocated in one interval, at most
		burstBytes = 64 << 20 // allocated since the last trim, at least
	)
	allocated := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}}
	var atTick, atTrim uint64
	for tick := time.Tick(interval); ; {
		select {
		case <-ctx.Done():
			return nil
		case <-tick:
		}
		metrics.Read(allocated)
		now := allocated[0].Value.Uint64()
		if now-atTick <= quietBytes && now-atTrim >= burstBytes {
			debug.FreeOSMemory()
			atTrim = now
		}
		atTick = now
	}
}

// limitGarbage keeps a large heap from doubling between two collections, unless $GOMEMLIMIT is set. Most of
// such a heap is Pebble's cache, which has no pointers and so costs a collection next to nothing.
// The limit follows what is in use, so a server that needs more is not left collecting all the time.
func limitGarbage(ctx context.Context) {
	const leastLimit = 400 << 20
	if ctx.Err() != nil || os.Getenv("GOMEMLIMIT") != "" {
		return
	}
	used := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/memory/classes/heap/stacks:bytes"}}
	metrics.Read(used)
	debug.SetMemoryLimit(max(leastLimit, int64(used[0].Value.Uint64()+used[1].Value.Uint64())*3/2))
	runtime.AddCleanup(new(*byte), limitGarbage, ctx) // again after the next collection
}

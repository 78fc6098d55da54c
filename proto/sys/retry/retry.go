// Package retry is the one exponential backoff, with jitter, for retries and polls.
package retry

import (
	"context"
	"iter"
	"math/rand/v2"
	"time"

	"github.com/roost/roost/proto/sys/waits"
)

// Backoff is a series of delays that begins with First and doubles up to Max.
type Backoff struct {
	First, Max time.Duration
}

// Delay is how long to wait after an attempt, counted from 0. It has jitter.
func (b Backoff) Delay(attempt int) time.Duration {
	delay := b.First
	for ; attempt > 0 && delay < b.Max; attempt-- {
		delay *= 2
	}
	return Jitter(min(delay, b.Max))
}

// Attempts yields 0 at once, and each further number after a delay. It ends when the context does,
// so the code after the loop runs only then or after a break.
func (b Backoff) Attempts(ctx context.Context) iter.Seq[int] {
	return func(yield func(int) bool) {
		for attempt := 0; yield(attempt); attempt++ {
			if waits.Sleep(ctx, b.Delay(attempt)) != nil {
				return
			}
		}
	}
}

// Jitter returns between half of a delay and all of it, so that callers which failed together do not retry together.
func Jitter(delay time.Duration) time.Duration {
	return delay - rand.N(delay/2+1)
}

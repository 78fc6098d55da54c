package waits

import (
	"math/rand/v2"
	"time"
)

// Jitter returns between half of a delay and all of it, so that callers which failed together do not retry together.
func Jitter(delay time.Duration) time.Duration {
	return delay - rand.N(delay/2+1) //nolint:gosec // it need not be unpredictable
}

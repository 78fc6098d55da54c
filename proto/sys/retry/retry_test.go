package retry_test

import (
	"context"
	"math"
	"testing"
	"testing/synctest"
	"time"

	"github.com/roost/roost/proto/sys/retry"
)

var backoff = retry.Backoff{First: time.Second, Max: 5 * time.Second}

func TestDelaysDoubleUpToTheMaximumWithJitter(t *testing.T) {
	for attempt, most := range map[int]time.Duration{0: time.Second, 1: 2 * time.Second, 2: 4 * time.Second, 3: 5 * time.Second, math.MaxInt: 5 * time.Second} {
		seen := map[time.Duration]bool{}
		for range 100 {
			delay := backoff.Delay(attempt)
			if delay < most/2 || delay > most {
				t.Fatalf("attempt %d waits %s, want %s to %s", attempt, delay, most/2, most)
			}
			seen[delay] = true
		}
		if len(seen) < 2 {
			t.Errorf("attempt %d always waits the same", attempt)
		}
	}
}

func TestAttemptsBeginAtOnceAndEndWithTheContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		began, last := time.Now(), 0
		for last = range backoff.Attempts(ctx) {
			if waited := time.Since(began); (last == 0) != (waited == 0) {
				t.Errorf("attempt %d came after %s", last, waited)
			}
		}
		if took := time.Since(began); took != time.Minute || last < 13 || last > 25 {
			t.Errorf("ended after %s with attempt %d, want a minute and 13 to 25", took, last)
		}
	})
}

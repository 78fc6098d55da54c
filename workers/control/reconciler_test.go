package control

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/roost/roost/proto/kinds"
)

func TestAStepThatSucceedsEndsTheBackOff(t *testing.T) {
	core, logs := observer.New(zap.WarnLevel)
	failure := errors.New("the writer is away")
	outcomes := []error{failure, failure, nil, failure, nil}
	synctest.Test(t, func(t *testing.T) {
		r := &reconciler{logger: zap.New(core), clock: bubbleClock(), slots: make(chan struct{}, 1)}
		r.step = func(context.Context, kinds.Ref) (again time.Time, err error) {
			err, outcomes = outcomes[0], outcomes[1:]
			if len(outcomes) > 0 {
				again = time.Now()
			}
			return again, err
		}
		r.work(t.Context(), kinds.Pool.Ref("acme", "p"), make(chan struct{}))
	})
	longest := []time.Duration{100 * time.Millisecond, 200 * time.Millisecond, 100 * time.Millisecond}
	if logs.Len() != len(longest) {
		t.Fatalf("it retried %d times, want %d", logs.Len(), len(longest))
	}
	for i, entry := range logs.All() {
		// Jitter takes up to half of a delay.
		if delay, _ := entry.ContextMap()["retry"].(time.Duration); delay < longest[i]/2 || delay > longest[i] {
			t.Errorf("retry %d came after %s, want at most %s and at least half of that", i, delay, longest[i])
		}
	}
}

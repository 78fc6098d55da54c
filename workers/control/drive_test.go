package control

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/roost/roost/proto/kinds"
	"github.com/roost/roost/proto/sys/clock"
)

func TestAStepThatSucceedsEndsTheBackOff(t *testing.T) {
	core, logs := observer.New(zap.WarnLevel)
	fault := errors.New("the writer is away")
	outcomes := []error{fault, fault, nil, fault, nil}
	d := &driver{Env: Env{Logger: zap.New(core)}, clock: clock.New(clock.System), slots: make(chan struct{}, 1), step: func(context.Context, kinds.Ref) (again time.Time, err error) {
		if err, outcomes = outcomes[0], outcomes[1:]; len(outcomes) > 0 {
			again = time.Now()
		}
		return again, err
	}}
	d.tend(t.Context(), kinds.Pool.Ref("acme", "p"), make(chan struct{}))
	var delays []any
	for _, entry := range logs.All() {
		delays = append(delays, entry.ContextMap()["retry"])
	}
	if got := fmt.Sprint(delays); got != "[100ms 200ms 100ms]" {
		t.Errorf("it tried again after %s", got)
	}
}

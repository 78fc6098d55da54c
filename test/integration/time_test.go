package integration_test

import (
	"sync/atomic"
	"testing"
	"time"

	"github.com/roost/roost/projections"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/sys/clock"
)

func TestAStepOfTheClockIsNotAwakeTime(t *testing.T) {
	const jump = 24 * time.Hour
	var ahead atomic.Int64
	b := readyFixture(t, func(b *fixture) {
		b.views.Clock = clock.New(func() clock.Reading {
			reading := b.readClock()
			reading.Wall = reading.Wall.Add(time.Duration(ahead.Load()))
			return reading
		})
	})
	b.do("acme.actor.create", create("a"))
	b.do("acme.actor.resume", `{"name":"a"}`)
	must(t, b.report("a", "started", 0))
	before := b.store.Now()

	// The wall clock has to stay ahead for an hour.
	ahead.Store(int64(jump))
	b.store.Now()
	b.skip(2 * time.Hour)
	// The writer looks at the clock after each batch, so the step is before the second command's commit.
	b.do("acme.actor.create", create("b"))
	b.do("acme.actor.suspend", `{"name":"a"}`)
	must(t, b.report("a", "stopped", 0))

	passed, awake := b.store.Now().Sub(before), b.actor("a").GetStatus().GetUsage().GetAwakeTime().AsDuration()
	if passed < jump || awake < 2*time.Hour || awake >= jump {
		t.Errorf("%s passed, and the actor was awake for %s", passed, awake)
	}
}

func TestActivityTimesWakesAndEndsWithItsTenant(t *testing.T) {
	b := readyFixture(t)
	activity := func(tenant string) *v1.Activity {
		activity, err := b.store.Activity(tenant, b.store.Now(), projections.MaxActivitySpan)
		must(t, err)
		return activity
	}
	b.do("acme.actor.create", create("a"))
	b.do("acme.actor.resume", `{"name":"a"}`)
	b.skip(time.Minute)
	must(t, b.report("a", "started", 0))
	if wakes := activity("acme").GetWakes(); wakes.GetCount() != 1 || wakes.GetMax().AsDuration() < time.Minute {
		t.Errorf("one wake of a minute gave %v", wakes)
	}

	b.do("_.tenant.create", `{"metadata":{"name":"x"}}`)
	must(t, b.reportOperation("x", &v1.ReportOperationRequest{}))
	b.do("x.secret.create", `{"metadata":{"name":"k"},"spec":{"value":"v"}}`)
	b.do("x.secret.delete", `{"name":"k"}`)
	if len(activity("x").GetPoints()) == 0 {
		t.Error("the tenant's commands were not counted")
	}
	b.do("_.tenant.delete", `{"name":"x"}`)
	must(t, b.reportOperation("x", &v1.ReportOperationRequest{}))
	if left := activity("x"); len(left.GetPoints()) > 0 {
		t.Errorf("the deleted tenant has %v", left)
	}
}

package link

import (
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

func TestOnlyANewJoinEndsALapse(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var frozen, hungUp atomic.Bool
		l := newLease(func() { frozen.Store(true) })
		defer l.stop()
		thaw := func() error { frozen.Store(false); return nil }
		hangUp := func() { hungUp.Store(true) }
		wantAfter := func(d time.Duration, want bool) {
			t.Helper()
			<-time.After(d)
			synctest.Wait()
			if frozen.Load() != want {
				t.Fatalf("frozen is %t", !want)
			}
		}

		must(t, l.begin(time.Now().Add(time.Minute), thaw, hangUp))
		wantAfter(time.Minute-1, false)
		l.renew(time.Now().Add(time.Minute))
		wantAfter(time.Minute-1, false)
		wantAfter(1, true)
		if !hungUp.Load() {
			t.Error("the session outlasts its lease")
		}

		l.renew(time.Now().Add(time.Minute))
		wantAfter(0, true)
		if l.begin(time.Now().Add(-1), thaw, hangUp) == nil {
			t.Error("a join that took longer than a lease counts")
		}
		wantAfter(0, true)
		must(t, l.begin(time.Now().Add(time.Minute), thaw, hangUp))
		wantAfter(time.Minute-1, false)
		wantAfter(1, true)
	})
}

package projections

import (
	"math"
	"testing"
	"time"

	v1 "github.com/roost/roost/proto/roost/v1"
)

func TestWakeQuantilesAreWithinFourPercent(t *testing.T) {
	for _, unit := range []time.Duration{10 * time.Microsecond, time.Millisecond, 37 * time.Second} {
		row := &v1.ActivityRow{}
		for i := 100; i > 0; i-- {
			addWake(row, time.Duration(i)*unit)
		}
		wakes := wakesOf(row)
		if wakes.GetCount() != 100 || wakes.GetMax().AsDuration() != 100*unit {
			t.Errorf("100 wakes of up to %s gave %v", 100*unit, wakes)
		}
		for got, want := range map[time.Duration]time.Duration{wakes.GetP50().AsDuration(): 50 * unit, wakes.GetP95().AsDuration(): 95 * unit} {
			if math.Abs(float64(got)/float64(want)-1) > 0.04 {
				t.Errorf("got %s, want %s", got, want)
			}
		}
	}
}

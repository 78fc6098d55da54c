package clock

import (
	"time"

	"golang.org/x/sys/unix"
)

// System is the Source of this machine.
func System() Reading {
	// A pause between the two reads would look like a jump, so such a pair is read again.
	const maxTries, maxGap = 5, 10 * time.Millisecond
	for try := 1; ; try++ {
		wall := time.Now()
		var uptime unix.Timespec
		_ = unix.ClockGettime(uptimeClock, &uptime) // it fails only for an unknown clock
		if time.Since(wall) <= maxGap || try == maxTries {
			return Reading{Wall: wall.Round(0), Uptime: time.Duration(uptime.Nano())}
		}
	}
}

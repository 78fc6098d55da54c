package clock

import "golang.org/x/sys/unix"

// On macOS this clock goes on during a sleep.
const uptimeClock = unix.CLOCK_MONOTONIC_RAW

// BootID is the same for all processes whose uptimes can be compared. It is empty if that cannot be told.
func BootID() string {
	id, _ := unix.Sysctl("kern.bootsessionuuid") // empty on an error
	return id
}

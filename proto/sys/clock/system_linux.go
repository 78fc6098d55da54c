package clock

import (
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

const uptimeClock = unix.CLOCK_BOOTTIME

// BootID is the same for all processes whose uptimes can be compared. It is empty if that cannot be told.
func BootID() string {
	id, err := os.ReadFile("/proc/sys/kernel/random/boot_id")
	if err != nil {
		return ""
	}
	offsets, _ := os.ReadFile("/proc/self/timens_offsets") // a kernel without the file has no time namespaces
	return strings.Join(strings.Fields(string(id)+" "+string(offsets)), " ")
}

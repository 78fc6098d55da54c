package harness

import (
	"runtime/debug"
	"slices"
)

// UnderRace tells whether this program was built with the race detector.
func UnderRace() bool {
	info, ok := debug.ReadBuildInfo()
	return ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}

// Sized is quick in a plain run, and full under the race detector, which finds more the more it sees.
func Sized(quick, full int) int {
	if UnderRace() {
		return full
	}
	return quick
}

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

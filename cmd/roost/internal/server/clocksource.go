package server

import "github.com/roost/roost/proto/sys/clock"

// machineClock has a file of its own, which the end-to-end tests replace in their build.
func machineClock() (source clock.Source, bootID string) { return clock.System, clock.BootID() }

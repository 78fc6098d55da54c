package server

import (
	"encoding/json"
	"os"
	"strconv"
	"time"

	"github.com/roost/roost/proto/sys/clock"
)

// machineClock takes the place of the server's own. It adds the offsets in the file $E2E_CLOCK to the machine's clocks.
func machineClock() (clock.Source, string) {
	type offsets struct {
		Wall, Uptime time.Duration
		Boot         int
	}
	read := func() (o offsets) {
		text, err := os.ReadFile(os.Getenv("E2E_CLOCK"))
		if err == nil {
			err = json.Unmarshal(text, &o)
		}
		if err != nil {
			panic(err)
		}
		return o
	}
	return func() clock.Reading {
		o, now := read(), clock.System()
		return clock.Reading{Wall: now.Wall.Add(o.Wall), Uptime: now.Uptime + o.Uptime}
	}, clock.BootID() + strconv.Itoa(read().Boot)
}

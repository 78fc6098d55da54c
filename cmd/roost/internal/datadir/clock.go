package datadir

import (
	"encoding/json"
	"os"

	"github.com/roost/roost/proto/sys/clock"
)

type savedClock struct {
	BootID string      `json:"bootId"`
	State  clock.State `json:"state"`
}

func (d Dir) clockFile() string { return d.path("clock.json") }

// SaveClock keeps the state of the server's clock for its next start.
func (d Dir) SaveClock(bootID string, state clock.State) error {
	return writeJSON(d.clockFile(), savedClock{BootID: bootID, State: state})
}

// LoadClock finds nothing if the state is of another boot, or cannot be read.
func (d Dir) LoadClock(bootID string) (_ clock.State, found bool) {
	var saved savedClock
	text, err := os.ReadFile(d.clockFile())
	if err == nil {
		err = json.Unmarshal(text, &saved)
	}
	return saved.State, err == nil && bootID != "" && saved.BootID == bootID && !saved.State.Time.IsZero()
}

package projections

import (
	"bytes"
	"strconv"
	"time"

	"github.com/roost/roost/projections/views"
	"github.com/roost/roost/proto/kinds"
)

// Timer is a time at which the server has to look at an object again.
type Timer struct {
	Ref kinds.Ref
	Due time.Time
}

// Timers returns the earliest timers of a kind, in order.
func (s *Store) Timers(kind kinds.Kind, limit int) ([]Timer, error) {
	var timers []Timer
	prefix := append(key(indexTable, string(kind)), views.DuePrefix...)
	err := s.view(func(r *reader) error {
		for key := range r.rows(prefix, beyond(prefix)) {
			due, suffix, _ := bytes.Cut(key[len(prefix):], []byte{0})
			micros, err := strconv.ParseInt(string(due), 10, 64)
			timers = append(timers, Timer{Ref: refAt(kind, suffix), Due: time.UnixMicro(micros)})
			if err != nil || len(timers) == limit {
				return err
			}
		}
		return nil
	})
	return timers, err
}

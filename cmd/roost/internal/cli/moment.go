package cli

import (
	"errors"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/roost/roost/commands/client"
)

// momentFlag is the value of --at.
type momentFlag client.Moment

func (f *momentFlag) String() string { return string(*f) }
func (f *momentFlag) Type() string   { return "moment" }

func (f *momentFlag) Set(text string) error {
	moment, err := parseMoment(strings.TrimSpace(text), time.Now())
	*f = momentFlag(moment)
	return err
}

func (f *momentFlag) bind(cmd *cobra.Command) *cobra.Command {
	cmd.Flags().Var(f, "at", `as it was at a position, at a time such as "2026-01-02 15:04:05", or a duration such as 10m ago`)
	return cmd
}

func parseMoment(text string, now time.Time) (client.Moment, error) {
	if position, err := strconv.ParseUint(text, 10, 64); err == nil {
		return client.AtPosition(position), nil
	}
	if ago, err := time.ParseDuration(strings.TrimSuffix(text, " ago")); err == nil {
		return client.AtTime(now.Add(-ago.Abs())), nil
	}
	text = strings.Replace(text, " ", "T", 1)
	if at, err := time.Parse(time.RFC3339, text); err == nil {
		return client.AtTime(at), nil
	}
	for _, layout := range []string{"2006-01-02T15:04:05", "2006-01-02T15:04", time.DateOnly} {
		if at, err := time.ParseInLocation(layout, text, now.Location()); err == nil {
			// History prints whole microseconds, and an event's own time should find that event.
			return client.AtTime(at.Truncate(time.Microsecond).Add(time.Microsecond - time.Nanosecond)), nil
		}
	}
	return "", errors.New(`must be a position such as 42, a time such as "2026-01-02 15:04:05" or 2026-01-02T15:04:05Z, or a duration such as 10m`)
}

package cli

import (
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	v1 "github.com/roost/roost/proto/roost/v1"
)

func TestAPrintedTimeFindsItsEventAndNotTheNextCommit(t *testing.T) {
	const quickestCommit = 10 * time.Microsecond
	for _, nanos := range []int{0, 123_000_000, 123_456_789, 999_999_999} {
		happened := time.Date(2026, 1, 2, 15, 4, 5, nanos, time.UTC)
		printed := timeOf(&v1.Change{Time: timestamppb.New(happened)})
		moment, err := parseMoment(printed, time.Now())
		if err != nil {
			t.Fatal(err)
		}
		asked, err := time.Parse(time.RFC3339, string(moment))
		if late := asked.Sub(happened); err != nil || late < 0 || late >= quickestCommit {
			t.Errorf("%s asks for %s, which is %s after the event: %v", printed, moment, late, err)
		}
	}
}

package views

import (
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"

	v1 "github.com/roost/roost/proto/roost/v1"
)

func TestTheFoldTakesEveryLegalMoveAndNoOther(t *testing.T) {
	legal := map[v1.Executable_State]string{
		v1.Executable_PENDING:         "STARTING RUNNING TERMINATED FAILED_TO_START UNKNOWN",
		v1.Executable_STARTING:        "RUNNING FAILED_TO_START FINISHED UNKNOWN",
		v1.Executable_RUNNING:         "STOPPING TERMINATED FINISHED UNKNOWN",
		v1.Executable_STOPPING:        "TERMINATED FINISHED UNKNOWN",
		v1.Executable_FINISHED:        "UNKNOWN",
		v1.Executable_FAILED_TO_START: "UNKNOWN",
		v1.Executable_TERMINATED:      "UNKNOWN",
		v1.Executable_UNKNOWN:         "",
	}
	events := map[v1.Executable_State]proto.Message{
		v1.Executable_PENDING: &v1.ExecutableCreated{}, v1.Executable_STARTING: &v1.ExecutableStarting{},
		v1.Executable_RUNNING: &v1.ExecutableStarted{}, v1.Executable_STOPPING: &v1.ExecutableStopping{},
		v1.Executable_FINISHED: &v1.ExecutableFinished{}, v1.Executable_FAILED_TO_START: &v1.ExecutableFailedToStart{},
		v1.Executable_TERMINATED: &v1.ExecutableTerminated{}, v1.Executable_UNKNOWN: &v1.ExecutableLost{},
	}
	for from, targets := range legal {
		for to, event := range events {
			run := &v1.Executable{Status: &v1.ExecutableStatus{State: from}}
			_, _, err := Executables().Apply(run, event)
			want := from
			if slices.Contains(strings.Fields(targets), to.String()) {
				want = to
			}
			if got := run.GetStatus().GetState(); got != want || (err == nil) != (want != from) {
				t.Errorf("from %s to %s: it is %s, with the error %v", from, to, got, err)
			}
		}
	}
}

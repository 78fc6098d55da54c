package rules

import (
	"fmt"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	v1 "github.com/roost/roost/proto/roost/v1"
)

func TestOperationsThatFailTogetherRetryApart(t *testing.T) {
	now, delays := time.Now(), map[time.Duration]bool{}
	for i := range 20 {
		operation := &v1.Operation{
			Metadata: &v1.Metadata{Uid: fmt.Sprint(i)}, Spec: &v1.OperationSpec{Deadline: timestamppb.New(now.Add(time.Hour))}, Status: &v1.OperationStatus{Attempts: 50},
		}
		delay := Retry(operation, now, "").GetRetryTime().AsTime().Sub(now)
		if delay < lastRetryDelay/2 || delay > lastRetryDelay {
			t.Errorf("the delay is %s", delay)
		}
		delays[delay] = true
	}
	if len(delays) < 15 {
		t.Errorf("20 operations have %d delays", len(delays))
	}
}

package rules

import (
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	v1 "github.com/roost/roost/proto/roost/v1"
)

// The delay before an operation's next attempt doubles between these.
const (
	firstRetryDelay = 250 * time.Millisecond
	lastRetryDelay  = 30 * time.Second
)

// Retry is the event for an operation whose attempt has failed before its deadline.
func Retry(operation *v1.Operation, now time.Time, cause string) *v1.OperationAttemptFailed {
	delay := min(firstRetryDelay<<min(operation.GetStatus().GetAttempts(), 10), lastRetryDelay, operation.GetSpec().GetDeadline().AsTime().Sub(now))
	return &v1.OperationAttemptFailed{Message: cause, RetryTime: timestamppb.New(now.Add(delay))}
}

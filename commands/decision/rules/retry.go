package rules

import (
	"fmt"
	"hash/crc32"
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
	attempts := operation.GetStatus().GetAttempts()
	delay := min(firstRetryDelay<<min(attempts, 10), lastRetryDelay)
	// The jitter takes off up to half. It comes from a hash, since a decision is pure.
	const shares = 1024
	share := crc32.ChecksumIEEE(fmt.Append(nil, operation.GetMetadata().GetUid(), attempts)) % shares
	delay = min(delay-delay/2/shares*time.Duration(share), operation.GetSpec().GetDeadline().AsTime().Sub(now))
	return &v1.OperationAttemptFailed{Message: cause, RetryTime: timestamppb.New(now.Add(delay))}
}

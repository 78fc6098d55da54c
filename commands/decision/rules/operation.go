package rules

import (
	"fmt"
	"hash/crc32"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/roost/roost/commands/decision"
	"github.com/roost/roost/projections/views"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
)

// The delay before an operation's next attempt doubles between these.
const (
	firstRetryDelay = 250 * time.Millisecond
	lastRetryDelay  = 30 * time.Second
)

// Retry returns the event for an operation whose attempt has failed before its deadline. It says when to try again.
func Retry(operation *v1.Operation, now time.Time, cause string) *v1.OperationAttemptFailed {
	attempts := operation.GetStatus().GetAttempts()
	delay := min(firstRetryDelay<<min(attempts, 10), lastRetryDelay)
	// The jitter takes off up to half. It comes from a hash, since a decision is pure.
	const shares = 1024
	share := crc32.ChecksumIEEE(fmt.Append(nil, operation.GetMetadata().GetUid(), attempts)) % shares
	delay = min(delay-delay/2/shares*time.Duration(share), operation.GetSpec().GetDeadline().AsTime().Sub(now))
	return &v1.OperationAttemptFailed{Message: cause, RetryTime: timestamppb.New(now.Add(delay))}
}

// maxDeletedOperations bounds what one new operation deletes, so a quota that was lowered is reached step by step.
const maxDeletedOperations = 64

// StartOperation starts a template's preparation or a roll-out. If that takes the tenant over its quota of operations,
// it deletes those that ended first. It never refuses: running operations are bounded by the quota of templates and by
// the limit on roll-outs.
func StartOperation(state views.State, ref kinds.Ref, spec *v1.OperationSpec) decision.Outcome {
	outcome := decision.Outcome{}.And(ref, &v1.OperationStarted{Spec: spec})
	limit := operationQuota.limit(state.Tenant(spec.GetTenant()))
	if limit == 0 {
		return outcome
	}
	excess := state.OwnOperations(spec.GetTenantUid()) + 1 - limit
	for _, ended := range state.EndedOperations(spec.GetTenantUid(), min(excess, maxDeletedOperations)) {
		outcome = outcome.And(kinds.RefOf(ended), &v1.OperationDeleted{})
	}
	return outcome
}

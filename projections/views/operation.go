package views

import (
	"cmp"

	"google.golang.org/protobuf/proto"

	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
)

// Operations is the fold of operations.
func Operations() Fold { return foldOf(newOperation, updateOperation, rankedOperationMarks) }

// Operation reads one operation.
func (s State) Operation(name string) *v1.Operation {
	return get[*v1.Operation](s, kinds.Operation.Ref("", name))
}

func newOperation(e *v1.OperationStarted) *v1.Operation {
	return &v1.Operation{Metadata: &v1.Metadata{}, Spec: e.GetSpec(), Status: &v1.OperationStatus{State: v1.Operation_RUNNING}}
}

func updateOperation(operation *v1.Operation, event proto.Message) fate {
	old := operation.GetStatus()
	if e, retried := event.(*v1.OperationRetried); retried && old.GetState().Retriable() {
		operation.Spec, operation.Status = e.GetSpec(), &v1.OperationStatus{State: v1.Operation_RUNNING, Attempts: old.GetAttempts()}
		return updated
	}
	if _, gone := event.(*v1.OperationDeleted); gone && old.GetState() != v1.Operation_RUNNING {
		return deleted
	}
	if old.GetState() != v1.Operation_RUNNING {
		return illegal
	}
	next := &v1.OperationStatus{State: v1.Operation_RUNNING, Attempts: old.GetAttempts() + 1, Handle: old.GetHandle(), Rollout: old.GetRollout()}
	switch e := event.(type) {
	case *v1.OperationProgressed:
		next.Attempts, next.Progress, next.Handle = old.GetAttempts(), e.GetProgress(), cmp.Or(e.GetHandle(), old.GetHandle())
	case *v1.RolloutAdvanced:
		next.Attempts, next.Progress, next.Rollout = old.GetAttempts(), e.GetProgress(), e.GetStatus()
	case *v1.OperationAttemptFailed:
		next.Message, next.RetryTime = e.GetMessage(), e.GetRetryTime()
	case *v1.OperationSucceeded:
		next.State, next.Handle = v1.Operation_SUCCEEDED, cmp.Or(e.GetHandle(), old.GetHandle())
	case *v1.OperationFailed:
		next.State, next.Message = v1.Operation_FAILED, e.GetMessage()
	case *v1.OperationCancelled:
		next.State, next.Message = v1.Operation_CANCELLED, e.GetMessage()
	default:
		return illegal
	}
	operation.Status = next
	return updated
}

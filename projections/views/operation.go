package views

import (
	"cmp"

	"google.golang.org/protobuf/proto"

	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
)

// Operations is the fold of operations.
func Operations() Fold { return foldOf(newOperation, updateOperation, operationKeys) }

// Operation reads one operation.
func (s State) Operation(name string) *v1.Operation {
	return get[*v1.Operation](s, kinds.Operation.Ref("", name))
}

func newOperation(e *v1.OperationStarted) *v1.Operation {
	return &v1.Operation{Metadata: &v1.Metadata{}, Spec: e.GetSpec(), Status: &v1.OperationStatus{State: v1.Operation_RUNNING}}
}

func updateOperation(operation *v1.Operation, event proto.Message) effect {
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
	next := &v1.OperationStatus{
		State:    v1.Operation_RUNNING,
		Attempts: old.GetAttempts() + 1,
		Handle:   old.GetHandle(),
		Rollout:  old.GetRollout(),
	}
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

// OperationsOf is the ordered index of the operations of the tenant with a uid or, for "", of all tenants. Running ones come
// first, and then the newest.
func OperationsOf(tenantUID string) Key { return Key("recent/" + tenantUID) }

func operationKeys(operation *v1.Operation) Keys {
	const aheadOfAll = 1 << 60
	spec, ended := operation.GetSpec(), operation.GetStatus().GetState() != v1.Operation_RUNNING
	score := -createTimeScore(operation)
	if !ended {
		score -= aheadOfAll
	}
	keys := Keys{Ordered: []OrderedKey{{OperationsOf(""), score}, {OperationsOf(spec.GetTenantUid()), score}}}
	if spec.GetRollout() != nil && !ended {
		keys.Indexed = append(keys.Indexed, rollingOut)
		keys.Counted = append(keys.Counted, rollingOut+"/"+Key(spec.GetTenant()))
	}
	if spec.GetAction() == v1.OperationSpec_PREPARE_TEMPLATE || spec.GetRollout() != nil {
		keys.Counted = append(keys.Counted, ownOperationsOf(spec.GetTenantUid()))
		if ended {
			endTime := operation.GetMetadata().GetUpdateTime().AsTime().UnixMicro()
			keys.Ordered = append(keys.Ordered, OrderedKey{endedOperationsOf(spec.GetTenantUid()), endTime})
		}
	}
	return keys
}

// OwnOperations counts the operations that a tenant can start itself: preparations of templates, and roll-outs.
func (s State) OwnOperations(tenantUID string) int {
	return s.Count(kinds.Operation, ownOperationsOf(tenantUID))
}

// EndedOperations returns up to limit of those that have ended, in the order in which they did.
func (s State) EndedOperations(tenantUID string, limit int) []*v1.Operation {
	return headObjects[*v1.Operation](s, kinds.Operation, endedOperationsOf(tenantUID), limit)
}

func ownOperationsOf(tenantUID string) Key   { return Key("own/" + tenantUID) }
func endedOperationsOf(tenantUID string) Key { return Key("ended/" + tenantUID) }

// Rollouts returns the roll-outs that are running.
func (s State) Rollouts() []*v1.Operation {
	return indexedObjects[*v1.Operation](s, kinds.Operation, rollingOut)
}

// RolloutsIn counts those of one tenant.
func (s State) RolloutsIn(tenant string) int {
	return s.Count(kinds.Operation, rollingOut+"/"+Key(tenant))
}

const rollingOut Key = "rollout"

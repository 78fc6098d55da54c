package views

import (
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
)

// OperationsOf is the line of the operations of the tenant with a uid or, for "", of all. Those
// that run are first, and then the newest.
func OperationsOf(tenantUID string) Mark { return Mark("recent/" + tenantUID) }

func rankedOperationMarks(operation *v1.Operation) Marks {
	const aheadOfAll = 1 << 60
	at := -made(operation)
	if operation.GetStatus().GetState() == v1.Operation_RUNNING {
		at -= aheadOfAll
	}
	marks := operationMarks(operation)
	marks.Ranked = append(marks.Ranked, Rank{OperationsOf(""), at}, Rank{OperationsOf(operation.GetSpec().GetTenantUid()), at})
	if spec := operation.GetSpec(); spec.GetAction() == v1.OperationSpec_PREPARE_TEMPLATE || spec.GetRollout() != nil {
		marks.Counted = append(marks.Counted, ownOperationsOf(spec.GetTenantUid()))
		if operation.GetStatus().GetState() != v1.Operation_RUNNING {
			ended := operation.GetMetadata().GetUpdateTime().AsTime().UnixMicro()
			marks.Ranked = append(marks.Ranked, Rank{endedOperationsOf(spec.GetTenantUid()), ended})
		}
	}
	return marks
}

// OwnOperations counts the operations that a tenant can start itself: preparations of templates, and roll-outs.
func (s State) OwnOperations(tenantUID string) int {
	return s.Count(kinds.Operation, ownOperationsOf(tenantUID))
}

// EndedOperations returns up to limit of those that have ended, in the order in which they did.
func (s State) EndedOperations(tenantUID string, limit int) []*v1.Operation {
	return front[*v1.Operation](s, kinds.Operation, endedOperationsOf(tenantUID), limit)
}

func ownOperationsOf(tenantUID string) Mark   { return Mark("own/" + tenantUID) }
func endedOperationsOf(tenantUID string) Mark { return Mark("ended/" + tenantUID) }

package views

import v1 "github.com/roost/roost/proto/roost/v1"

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
	return marks
}

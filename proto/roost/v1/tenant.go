package roostv1

// LocalProvisioner is the provisioner that every server has, and the default.
const LocalProvisioner = "local"

// The types of a tenant's conditions.
const (
	// ConditionProvisioned says whether the provisioner has made what the spec asks for.
	ConditionProvisioned = "Provisioned"
	ConditionReady       = "Ready"
	ConditionPaused      = "Paused"
)

// Condition returns nil if there is none of that type.
func (x *TenantStatus) Condition(conditionType string) *Condition {
	for _, condition := range x.GetConditions() {
		if condition.GetType() == conditionType {
			return condition
		}
	}
	return nil
}

// Units returns how many storage units there are of a kind.
func (x *TenantBacking) Units(unitKind string) uint32 {
	for _, unit := range x.GetStorageUnits() {
		if unit.GetUnitKind() == unitKind {
			return unit.GetCount()
		}
	}
	return 0
}

// Retriable reports whether an operation in this state has ended short of its goal.
func (x Operation_State) Retriable() bool { return x == Operation_FAILED || x == Operation_CANCELLED }

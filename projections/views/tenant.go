package views

import (
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
)

// Tenants is the fold of tenants.
func Tenants() Fold {
	fold := foldOf(newTenant, updateTenant, tenantKeys)
	fold.Complete = func(s State, object kinds.Object) {
		if tenant, ok := object.(*v1.Tenant); ok {
			tenant.Status.Usage = s.TenantUsage(tenant.GetMetadata().GetName())
		}
	}
	fold.CarryOver = carryOverAwakeMillis
	return fold
}

// Tenant reads one tenant.
func (s State) Tenant(name string) *v1.Tenant {
	return get[*v1.Tenant](s, kinds.Tenant.Ref("", name))
}

// Tenants lists all of them, in whatever state.
func (s State) Tenants() (refs []kinds.Ref) {
	for _, state := range kinds.Tenant.States() {
		refs = append(refs, s.Indexed(kinds.Tenant, InState(state))...)
	}
	return refs
}

// CountInTenant counts a tenant's objects of a kind, less snapshots that have expired.
func (s State) CountInTenant(tenant string, kind kinds.Kind) int {
	return s.Count(kind, inTenant(tenant))
}

// Guests counts the serverless tenants that name a host.
func (s State) Guests(host string) int { return s.Count(kinds.Tenant, guestOf(host)) }

// WaitingGuests returns those of them that are PENDING.
func (s State) WaitingGuests(host string) []kinds.Ref { return s.Indexed(kinds.Tenant, guestOf(host)) }

// PathOwners returns the tenants whose database is at a path of a provisioner.
func (s State) PathOwners(provisioner, path string) []kinds.Ref {
	return s.Indexed(kinds.Tenant, atPath(provisioner, path))
}

func guestOf(host string) Key             { return Key("guest/" + host) }
func atPath(provisioner, path string) Key { return Key("path/" + provisioner + path) }

func tenantKeys(tenant *v1.Tenant) (keys Keys) {
	wanted := tenant.GetStatus().GetWanted()
	if host := wanted.GetHost(); host != "" {
		keys.Counted = append(keys.Counted, guestOf(host))
	}
	if tenant.GetStatus().GetState() == v1.Tenant_PENDING {
		keys.Indexed = append(keys.Indexed, guestOf(wanted.GetHost()))
	}
	if path := wanted.GetPath(); path != "" {
		keys.Indexed = append(keys.Indexed, atPath(wanted.GetProvisioner(), path))
	}
	return keys
}

func newTenant(e *v1.TenantCreated) *v1.Tenant {
	tenant := &v1.Tenant{
		Metadata: &v1.Metadata{Labels: e.GetLabels(), Annotations: e.GetAnnotations()},
		Spec:     e.GetSpec(), Status: &v1.TenantStatus{Generation: 1},
	}
	updateTenant(tenant, e.GetProvisioning())
	return tenant
}

func updateTenant(tenant *v1.Tenant, event proto.Message) effect {
	if counted, ok := event.(*v1.TenantUsageCounted); ok {
		tenant.Status.Usage = counted.GetUsage()
		return updated
	}
	if _, gone := event.(*v1.TenantDeleted); gone {
		return deleted
	}
	timed, ok := event.(interface{ GetTime() *timestamppb.Timestamp })
	if !ok {
		return illegal
	}
	s := tenantChange{tenant.GetStatus(), timed.GetTime()}
	switch e := event.(type) {
	case *v1.TenantUpdated:
		if !proto.Equal(e.GetSpec(), tenant.GetSpec()) {
			s.Generation++
		}
		tenant.Metadata.Labels, tenant.Metadata.Annotations, tenant.Spec = e.GetLabels(), e.GetAnnotations(), e.GetSpec()
	case *v1.TenantProvisioningStarted:
		s.start(e)
	case *v1.TenantClaimed:
		s.Claim = e.GetIdempotencyKey()
	case *v1.TenantProgressed:
		s.setMessage(e.GetMessage())
	case *v1.TenantWarned:
		s.setMessage(e.GetMessage())
	case *v1.TenantProvisioned:
		s.finish()
	case *v1.TenantFailed:
		s.fail(e)
	case *v1.TenantPaused:
		s.State = v1.Tenant_PAUSED
	case *v1.TenantDeleteRequested:
		s.State, s.Message, s.Operation = v1.Tenant_DELETING, "", e.GetOperation()
		s.Deleting, s.Emptying = true, e.GetEmptying()
	case *v1.TenantDeleteCancelled:
		s.Message, s.Deleting, s.Emptying = "", false, false
	case *v1.TenantEmptied:
		s.Message, s.Emptying = "", false
	default:
		return illegal
	}
	s.derive(tenant.GetSpec().GetPause())
	return updated
}

// tenantChange is a status, and the time of the event that changes it.
type tenantChange struct {
	*v1.TenantStatus
	time *timestamppb.Timestamp
}

func (s tenantChange) start(e *v1.TenantProvisioningStarted) {
	s.Operation, s.Wanted, s.Message = e.GetOperation(), e.GetWanted(), e.GetWaiting()
	reason := "Changing"
	if s.GetApplied() == nil {
		s.State, reason = v1.Tenant_PROVISIONING, "Creating"
	}
	if e.GetWaiting() != "" {
		s.State, reason = v1.Tenant_PENDING, "WaitingForHost"
	}
	s.set(v1.ConditionProvisioned, v1.Condition_UNKNOWN, reason, s.GetMessage())
}

func (s tenantChange) setMessage(message string) {
	s.Message = message
	if condition := s.Condition(v1.ConditionProvisioned); condition.GetStatus() == v1.Condition_UNKNOWN {
		condition.Message = message
	}
}

func (s tenantChange) finish() {
	s.Applied, s.Message = s.GetWanted(), ""
	reason := "Completed"
	if s.GetApplied().GetSkipped() {
		reason = "Skipped"
	}
	s.set(v1.ConditionProvisioned, v1.Condition_TRUE, reason, "")
}

func (s tenantChange) fail(e *v1.TenantFailed) {
	s.Message = e.GetMessage()
	if e.GetAbsent() {
		s.Claim = ""
	}
	switch {
	case s.GetDeleting():
		s.State = v1.Tenant_FAILED
	case s.GetApplied() == nil:
		s.State = v1.Tenant_FAILED
		s.set(v1.ConditionProvisioned, v1.Condition_FALSE, "CreateFailed", e.GetMessage())
	default:
		s.set(v1.ConditionProvisioned, v1.Condition_FALSE, "ChangeFailed", e.GetMessage())
	}
}

var tenantReasons = map[v1.Tenant_State]string{
	v1.Tenant_PENDING: "WaitingForHost", v1.Tenant_PROVISIONING: "Provisioning", v1.Tenant_PAUSING: "Pausing",
	v1.Tenant_PAUSED: "Paused", v1.Tenant_FAILED: "Failed", v1.Tenant_DELETING: "Deleting",
}

// derive derives the state of a provisioned tenant, and the conditions Ready and Paused, from the rest of the status.
func (s tenantChange) derive(pause bool) {
	switch {
	case s.GetApplied() == nil || s.GetDeleting():
	case !pause:
		s.State = v1.Tenant_READY
	case s.GetState() != v1.Tenant_PAUSED:
		s.State = v1.Tenant_PAUSING
	}
	if s.GetState() == v1.Tenant_READY {
		s.set(v1.ConditionReady, v1.Condition_TRUE, "Completed", "")
	} else {
		s.set(v1.ConditionReady, v1.Condition_FALSE, tenantReasons[s.GetState()], s.GetMessage())
	}
	switch {
	case !pause:
		s.set(v1.ConditionPaused, v1.Condition_FALSE, "NotRequired", "")
	case s.GetState() == v1.Tenant_PAUSED:
		s.set(v1.ConditionPaused, v1.Condition_TRUE, "Completed", "")
	default:
		s.set(v1.ConditionPaused, v1.Condition_UNKNOWN, tenantReasons[s.GetState()], "")
	}
	for _, condition := range s.GetConditions() {
		condition.ObservedGeneration = s.GetGeneration()
	}
}

func (s tenantChange) set(conditionType string, status v1.Condition_Status, reason, message string) {
	condition := s.Condition(conditionType)
	if condition == nil {
		condition = &v1.Condition{Type: conditionType}
		s.Conditions = append(s.Conditions, condition)
	}
	if condition.GetStatus() != status {
		condition.LastTransitionTime = s.time
	}
	condition.Status, condition.Reason, condition.Message = status, reason, message
}

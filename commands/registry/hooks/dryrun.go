package hooks

import (
	"math"

	"github.com/google/uuid"

	"github.com/roost/roost/commands/decision"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/subjects"
)

// AssumeProvisioned takes for granted that a tenant's provisioner succeeds.
func AssumeProvisioned(run decision.DryRun, tenant kinds.Ref) {
	name := run.State().Tenant(tenant.Name).GetStatus().GetOperation()
	if name == "" {
		return
	}
	report := &v1.ReportOperationRequest{Name: name, Attempt: run.State().Operation(name).GetStatus().GetAttempts() + 1}
	_ = run.Send(kinds.Operation.Ref("", name), subjects.Report, report) // it is refused if no provisioner is at work
}

// AssumeActorGone takes for granted that the worker of an actor that is being deleted lets go of it.
func AssumeActorGone(run decision.DryRun, actor kinds.Ref) {
	if run.State().Actor(actor.Tenant, actor.Name).GetStatus().GetState() == v1.Actor_DELETING {
		run.Record(actor, &v1.ActorDeleted{})
	}
}

// AssumeSealed stands in for the sealing of a secret whose tenant exists only in the dry run, and so has no key.
func AssumeSealed(run decision.DryRun, step decision.DryRunStep) error {
	if create, ok := step.Request.(*v1.CreateSecretRequest); ok && create.GetSealed() == nil {
		create.Sealed = &v1.SealedValue{TenantUid: run.State().Tenant(step.Ref.Tenant).GetMetadata().GetUid()}
	}
	return nil
}

// AssumeUploaded records the bundle that a new template names, as its upload would. It returns the upload's refusal,
// as for a tenant that is over its quota.
func AssumeUploaded(run decision.DryRun, step decision.DryRunStep) error {
	create, _ := step.Request.(*v1.CreateTemplateRequest)
	digest, size := create.GetSpec().GetCode().GetDigest(), min(step.CodeBytes, math.MaxInt32)
	if size == 0 || digest == "" || run.State().Bundle(step.Ref.Tenant, digest) != nil {
		return nil
	}
	bundle := kinds.Snapshot.Ref(step.Ref.Tenant, uuid.NewString())
	if err := run.Send(bundle, subjects.Reserve, &v1.ReserveBundleRequest{Digest: digest, SizeBytes: size}); err != nil {
		return err
	}
	content := &v1.SnapshotContent{Scope: v1.SnapshotSpec_CODE, SizeBytes: size}
	return run.Send(bundle, subjects.Finish, &v1.FinishBundleRequest{Content: content})
}

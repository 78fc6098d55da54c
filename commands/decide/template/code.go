package template

import (
	"path"
	"slices"

	"github.com/roost/roost/commands/decision"
	"github.com/roost/roost/projections/views"
	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/syntax/names"
	"github.com/roost/roost/proto/syntax/sandboxes"
)

func checkCode(spec *v1.TemplateSpec, faults *apierr.Faults) {
	if spec.GetCode() == nil {
		return
	}
	faults.Check("spec.code.digest", names.CheckDigest(spec.GetCode().GetDigest()))
	if slices.ContainsFunc(spec.GetExecutable().GetSandbox().GetMounts(), func(mount *v1.Sandbox_Mount) bool {
		inside := mount.GetPath()
		if inside == "" {
			inside = mount.GetHostPath()
		}
		return sandboxes.Within(path.Clean(inside), sandboxes.CodeDir)
	}) {
		faults.Add("spec.executable.sandbox.mounts", "cannot be under %s, where the sandbox has spec.code", sandboxes.CodeDir)
	}
}

// withCode records a new template, which takes its bundle over from the upload.
func withCode(state views.State, stamp decision.Stamp, created *v1.TemplateCreated) (decision.Outcome, error) {
	code := created.GetSpec().GetCode()
	if code == nil {
		return stamp.Record(created), nil
	}
	bundle := state.Bundle(stamp.Ref.Tenant, code.GetDigest())
	if bundle == nil {
		return decision.Outcome{}, apierr.Precondition("%s has no bundle %s; upload it first", kinds.Tenant.Ref("", stamp.Ref.Tenant), code.GetDigest())
	}
	if created.Bundle = bundle.GetMetadata().GetName(); bundle.GetStatus().GetKeepUntil() == nil {
		return stamp.Record(created), nil
	}
	return stamp.Record(created).And(kinds.RefOf(bundle), &v1.BundleKept{}), nil
}

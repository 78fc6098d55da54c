package template

import (
	"path"
	"slices"
	"strings"
	"time"

	"github.com/roost/roost/commands/decision/rules"
	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/codec"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/syntax/names"
	"github.com/roost/roost/proto/syntax/sandboxes"
)

const maxCalls = 64

const (
	maxEnv  = 32
	maxIdle = 365 * 24 * time.Hour
)

func validateCreate(request *v1.CreateTemplateRequest, violations *apierr.Faults) {
	spec := request.GetSpec()
	const envPath = "spec.executable.env"
	env := spec.GetExecutable().GetEnv()
	if len(env) > maxEnv {
		violations.Add(envPath, "has %d entries; the limit is %d", len(env), maxEnv)
	}
	rules.CheckRecipe("spec.executable", spec.GetExecutable(), violations)
	for i, variable := range env {
		if name := variable.GetName(); name == "HOST" || name == "PORT" {
			violations.Add(codec.FieldPath(codec.IndexPath(envPath, i), "name"),
				"%s is reserved: Roost sets HOST and PORT for an actor", apierr.Quote(name))
		}
	}
	rules.CheckDuration("spec.startTimeout", spec.GetStartTimeout(), time.Second, time.Hour, violations)
	rules.CheckDuration("spec.idle.pauseAfter", spec.GetIdle().GetPauseAfter(), time.Millisecond, maxIdle, violations)
	rules.CheckDuration("spec.idle.suspendAfter", spec.GetIdle().GetSuspendAfter(), time.Millisecond, maxIdle, violations)
	rules.CheckWorkerSelector("spec.workerSelector", spec.GetWorkerSelector(), violations)
	if spec.GetExecutable().GetWorkerSelector() != nil {
		violations.Add("spec.executable.workerSelector", "belongs in spec.workerSelector")
	}
	if spec.GetExecutable().GetSandbox().GetLimits() != nil {
		violations.Add("spec.executable.sandbox.limits", "belongs in spec.resources.limits")
	}
	rules.CheckLimits("spec.resources.limits", spec.GetResources().GetLimits(), spec.GetExecutable(), violations)
	rules.CheckVolumes("spec.volumes", spec.GetVolumes(), violations)
	checkSnapshots(spec, violations)
	checkCode(spec, violations)
	checkSavesAndCalls(spec, violations)
}

func checkSnapshots(spec *v1.TemplateSpec, violations *apierr.Faults) {
	policy := spec.GetSnapshots()
	if policy != nil && spec.GetExecutable().GetExecutionType() != v1.ExecutableSpec_SANDBOX {
		violations.Add("spec.snapshots", "needs spec.executable.executionType SANDBOX; no other type can save memory")
	}
	if policy.GetOnPause() == v1.SnapshotSpec_DATA && policy.GetOnSuspend() == v1.SnapshotSpec_FULL {
		violations.Add("spec.snapshots.onSuspend", "cannot be FULL while onPause is DATA, since a paused actor has no memory left to save")
	}
	if policy.GetGolden() && policy.GetNoGolden() {
		violations.Add("spec.snapshots.golden", "cannot be given with noGolden")
	}
	rules.CheckDuration("spec.snapshots.warmUp", policy.GetWarmUp(), 0, time.Hour, violations)
}

func checkCode(spec *v1.TemplateSpec, violations *apierr.Faults) {
	if spec.GetCode() == nil {
		return
	}
	violations.Check("spec.code.digest", names.CheckDigest(spec.GetCode().GetDigest()))
	if slices.ContainsFunc(spec.GetExecutable().GetSandbox().GetMounts(), func(mount *v1.Sandbox_Mount) bool {
		inside := mount.GetPath()
		if inside == "" {
			inside = mount.GetHostPath()
		}
		return sandboxes.Within(path.Clean(inside), sandboxes.CodeDir)
	}) {
		violations.Add("spec.executable.sandbox.mounts", "cannot be under %s, where the sandbox has spec.code", sandboxes.CodeDir)
	}
}

// checkSavesAndCalls checks maxUnsavedAge, and the patterns that say which other actors this template's actors may call.
func checkSavesAndCalls(spec *v1.TemplateSpec, violations *apierr.Faults) {
	if spec.UnsavedAgeLimit() != 0 {
		rules.CheckDuration("spec.maxUnsavedAge", spec.GetMaxUnsavedAge(), time.Second, maxIdle, violations)
	}
	if len(spec.GetCalls()) > maxCalls {
		violations.Add("spec.calls", "has %d entries; the limit is %d", len(spec.GetCalls()), maxCalls)
		return
	}
	for i, pattern := range spec.GetCalls() {
		name := pattern
		if stem, open := strings.CutSuffix(pattern, "*"); open {
			name = stem + "a"
		}
		if names.Check(name) != nil {
			violations.Add(
				codec.IndexPath("spec.calls", i),
				`%s is not the name of an actor in the caller's own tenant, or the beginning of one and "*"`,
				apierr.Quote(pattern),
			)
		}
	}
}

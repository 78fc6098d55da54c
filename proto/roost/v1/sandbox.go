package roostv1

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// MaySandbox reports whether SANDBOX is the execution type or one of its fallbacks.
func (x *ExecutableSpec) MaySandbox() bool {
	return x.GetExecutionType() == ExecutableSpec_SANDBOX || slices.Contains(x.GetFallbackExecutionTypes(), ExecutableSpec_SANDBOX)
}

// NeedsSandbox reports whether the program can run in no other way.
func (x *ExecutableSpec) NeedsSandbox() bool {
	return x.GetExecutionType() == ExecutableSpec_SANDBOX && len(x.GetFallbackExecutionTypes()) == 0
}

// SuspendsMemory reports whether a suspend of the template's sandboxes is FULL.
func (x *TemplateSpec) SuspendsMemory() bool {
	return x.GetExecutable().GetExecutionType() == ExecutableSpec_SANDBOX &&
		x.GetSnapshots().GetOnSuspend() != SnapshotSpec_DATA && x.GetSnapshots().GetOnPause() != SnapshotSpec_DATA
}

// perStart finds the substitutions that differ between actors, or between starts.
var perStart = regexp.MustCompile(`(?s)\{\{.*(\.(Name|UID|Tenant|Labels|Annotations)|portFor|addressFor)\b`)

// WhyStartsDiffer is empty if the template's program starts alike for all actors, so that it can be started before there is one.
func (x *TemplateSpec) WhyStartsDiffer() string {
	executable := x.GetExecutable()
	switch {
	case len(x.GetVolumes()) > 0:
		return "each actor has volumes of its own"
	case len(executable.GetEnvFiles()) > 0:
		return "its env files may change"
	case slices.ContainsFunc(executable.GetArgs(), perStart.MatchString),
		slices.ContainsFunc(executable.GetEnv(), func(variable *EnvVar) bool { return perStart.MatchString(variable.GetValue()) }):
		return "its arguments or environment differ from one start to the next"
	}
	return ""
}

// Unpinned reports whether the template has an image whose digest is not known yet.
func (x *Template) Unpinned() bool {
	return x.GetSpec().GetExecutable().GetSandbox().GetImage() != "" && x.GetStatus().GetImageDigest() == ""
}

// DefaultImageBytes is the quota imageBytes of a tenant that has none.
const DefaultImageBytes = 20 << 30

// OwnsImage reports whether the image is its tenant's own, and not one of the operator's that all tenants share.
func (x *Sandbox) OwnsImage() bool {
	return x.GetImage() != "" && (x.GetImageByTenant() || x.GetPullSecret() != "")
}

// Lacks says why memory that was saved on another platform cannot be restored on this
// one, or is empty if it can.
func (x *SandboxPlatform) Lacks(needed *SandboxPlatform) string {
	if x.GetRunscBuild() != needed.GetRunscBuild() {
		return fmt.Sprintf("the runsc build %.19s", needed.GetRunscBuild())
	}
	if x.GetCpuFeatures() == needed.GetCpuFeatures() {
		return ""
	}
	has := strings.Split(x.GetCpuFeatures(), ",")
	missing := slices.DeleteFunc(strings.Split(needed.GetCpuFeatures(), ","), func(feature string) bool {
		return feature == "" || slices.Contains(has, feature)
	})
	if len(missing) == 0 {
		return ""
	}
	return "the CPU features " + strings.Join(missing, ", ")
}

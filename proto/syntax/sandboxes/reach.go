package sandboxes

import (
	"slices"

	v1 "github.com/roost/roost/proto/roost/v1"
)

// Outside is the farthest reach, in the words of a refusal.
const Outside = "run a program outside a sandbox"

// Reach says how a program would reach its worker, or is empty.
func Reach(spec *v1.ExecutableSpec) string {
	sandbox := spec.GetSandbox()
	image, _ := ParseImage(sandbox.GetImage()) // none counts as a registry's
	readsFiles := func(probe *v1.HealthProbe) bool {
		return len(probe.GetExecutableProbe().GetExecutableTemplate().GetEnvFiles()) > 0
	}
	switch {
	case !spec.NeedsSandbox():
		return Outside + "; give executionType SANDBOX, and no fallback"
	case len(spec.GetEnvFiles()) > 0 || slices.ContainsFunc(spec.GetHealthProbes(), readsFiles):
		return "name a path of the worker in envFiles"
	case len(sandbox.GetMounts()) > 0 || sandbox.GetRootDirectory() != "" || image.Source != Registry:
		return "name a path of the worker as a mount, a root or an image; use an image from a registry"
	case spec.GetTerminal().GetUdsPath() != "":
		return "name a path of the worker in terminal.udsPath"
	case len(sandbox.GetOutbound().GetAllow()) > 0:
		return "open private networks by outbound.allow"
	case slices.ContainsFunc(spec.GetPorts(), func(port *v1.Port) bool { return port.GetPort() != 0 || port.GetAddress() != "" }):
		return "choose a port's number or address"
	}
	return ""
}

package rules

import (
	"cmp"
	"path"
	"slices"

	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/codec"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/syntax/quantity"
	"github.com/roost/roost/proto/syntax/sandboxes"
)

const (
	maxMounts       = 32
	maxDestinations = 64
	maxProcesses    = 1 << 16
	// gVisor itself does not start with less.
	leastMemory   = 64 << 20
	leastMilliCPU = 10
	leastDisk     = 1 << 20
)

// checkSandbox checks the sandbox of the executable spec at a path.
func checkSandbox(at string, spec *v1.ExecutableSpec, violations *apierr.Faults) {
	sandbox, own := spec.GetSandbox(), codec.FieldPath(at, "sandbox")
	if !spec.MaySandbox() {
		if sandbox != nil {
			violations.Add(own, "needs the execution type SANDBOX; under any other the program would not be isolated")
		}
		return
	}
	if image := sandbox.GetImage(); image != "" {
		_, err := sandboxes.ParseImage(image)
		violations.Check(codec.FieldPath(own, "image"), err)
		checkSystemText(codec.FieldPath(own, "image"), image, maxPathBytes, violations)
	}
	checkPullSecret(codec.FieldPath(own, "pullSecret"), sandbox, violations)
	if root := sandbox.GetRootDirectory(); root != "" {
		checkAbsolute(codec.FieldPath(own, "rootDirectory"), root, violations)
		if sandbox.GetImage() != "" {
			violations.Add(codec.FieldPath(own, "rootDirectory"), "cannot be given together with an image")
		}
	}
	checkMounts(codec.FieldPath(own, "mounts"), sandbox.GetMounts(), violations)
	for item, text := range items(codec.FieldPath(own, "outbound.allow"), sandbox.GetOutbound().GetAllow(), maxDestinations, violations) {
		_, err := sandboxes.ParseDestination(text)
		violations.Check(item, err)
	}
	CheckLimits(codec.FieldPath(own, "limits"), sandbox.GetLimits(), spec, violations)
	checkSandboxable(at, spec, violations)
}

// checkSandboxable refuses the parts of a spec that a sandbox cannot have.
func checkSandboxable(at string, spec *v1.ExecutableSpec, violations *apierr.Faults) {
	checkFiles := func(at string, spec *v1.ExecutableSpec) {
		for i, file := range spec.GetEnvFiles() {
			if !path.IsAbs(file) {
				violations.Add(codec.IndexPath(codec.FieldPath(at, "envFiles"), i),
					"must be absolute: the worker reads it, and reads nothing that a sandbox can write")
			}
		}
	}
	checkFiles(at, spec)
	for i, probe := range spec.GetHealthProbes() {
		item := codec.FieldPath(codec.IndexPath(codec.FieldPath(at, "healthProbes"), i), "executableProbe.executableTemplate")
		checkFiles(item, probe.GetExecutableProbe().GetExecutableTemplate())
	}
	for i, port := range spec.GetPorts() {
		if port.GetProtocol() == v1.Port_UDP {
			violations.Add(codec.FieldPath(codec.IndexPath(codec.FieldPath(at, "ports"), i), "protocol"), "must be TCP in a sandbox")
		}
	}
}

func checkMounts(at string, mounts []*v1.Sandbox_Mount, violations *apierr.Faults) {
	seen := uniqueNames{}
	for item, mount := range items(at, mounts, maxMounts, violations) {
		checkAbsolute(codec.FieldPath(item, "hostPath"), mount.GetHostPath(), violations)
		inside, field := path.Clean(cmp.Or(mount.GetPath(), mount.GetHostPath())), codec.FieldPath(item, "path")
		if mount.GetPath() != "" {
			checkAbsolute(field, mount.GetPath(), violations)
		}
		seen.check(field, inside, violations)
		taken := []string{sandboxes.DataDir, sandboxes.VolumesDir, sandboxes.OwnDir, "/proc", "/dev", "/sys"}
		overlaps := func(dir string) bool { return sandboxes.Within(inside, dir) || sandboxes.Within(dir, inside) }
		if i := slices.IndexFunc(taken, overlaps); i >= 0 {
			violations.Add(field, "%s overlaps %s, which the sandbox has of its own; give another path", apierr.Quote(inside), taken[i])
		}
	}
}

func checkAbsolute(at, name string, violations *apierr.Faults) {
	if !path.IsAbs(name) {
		violations.Add(at, "must be an absolute path")
	}
	checkSystemText(at, name, maxPathBytes, violations)
}

// CheckLimits checks the limits of the program that spec describes.
func CheckLimits(at string, limits *v1.Limits, spec *v1.ExecutableSpec, violations *apierr.Faults) {
	check := func(field, text string, parse func(string) (int64, error), least int64, leastText string) {
		amount, err := parse(text)
		violations.Check(codec.FieldPath(at, field), err)
		if err == nil && text != "" && amount < least && spec.MaySandbox() {
			violations.Add(codec.FieldPath(at, field), "must be at least %s for a sandbox", leastText)
		}
	}
	check("cpu", limits.GetCpu(), quantity.MilliCPU, leastMilliCPU, "10m")
	check("memory", limits.GetMemory(), quantity.Bytes, leastMemory, "64Mi")
	check("disk", limits.GetDisk(), quantity.Bytes, leastDisk, "1Mi")
	if limits.GetProcesses() > maxProcesses {
		violations.Add(codec.FieldPath(at, "processes"), "must be at most %d", maxProcesses)
	}
	if !spec.MaySandbox() && (limits.GetDisk() != "" || limits.GetProcesses() != 0) {
		violations.Add(at, "can have disk and processes only with the execution type SANDBOX, which alone enforces them")
	}
}

func checkPullSecret(at string, sandbox *v1.Sandbox, violations *apierr.Faults) {
	if sandbox.GetPullSecret() == "" {
		return
	}
	violations.Check(at, kinds.Secret.CheckName(sandbox.GetPullSecret()))
	if image, _ := sandboxes.ParseImage(sandbox.GetImage()); sandbox.GetImage() == "" || image.Source != sandboxes.Registry {
		violations.Add(at, "needs an image from a registry")
	}
}

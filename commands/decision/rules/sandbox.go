package rules

import (
	"cmp"
	"path"
	"slices"

	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/codec"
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

// checkSandbox takes the path of the executable spec.
func checkSandbox(at string, spec *v1.ExecutableSpec, faults *apierr.Faults) {
	sandbox, own := spec.GetSandbox(), codec.FieldPath(at, "sandbox")
	if !spec.MaySandbox() {
		if sandbox != nil {
			faults.Add(own, "needs the execution type SANDBOX; under any other the program would not be isolated")
		}
		return
	}
	if image := sandbox.GetImage(); image != "" {
		_, err := sandboxes.ParseImage(image)
		faults.Check(codec.FieldPath(own, "image"), err)
		checkSystemText(codec.FieldPath(own, "image"), image, maxPathBytes, faults)
	}
	checkPullSecret(codec.FieldPath(own, "pullSecret"), sandbox, faults)
	if root := sandbox.GetRootDirectory(); root != "" {
		checkAbsolute(codec.FieldPath(own, "rootDirectory"), root, faults)
		if sandbox.GetImage() != "" {
			faults.Add(codec.FieldPath(own, "rootDirectory"), "cannot be given together with an image")
		}
	}
	checkMounts(codec.FieldPath(own, "mounts"), sandbox.GetMounts(), faults)
	for item, text := range items(codec.FieldPath(own, "outbound.allow"), sandbox.GetOutbound().GetAllow(), maxDestinations, faults) {
		_, err := sandboxes.ParseDestination(text)
		faults.Check(item, err)
	}
	CheckLimits(codec.FieldPath(own, "limits"), sandbox.GetLimits(), spec, faults)
	checkSandboxable(at, spec, faults)
}

// checkSandboxable refuses the parts of a spec that a sandbox cannot have.
func checkSandboxable(at string, spec *v1.ExecutableSpec, faults *apierr.Faults) {
	checkFiles := func(at string, spec *v1.ExecutableSpec) {
		for i, file := range spec.GetEnvFiles() {
			if !path.IsAbs(file) {
				faults.Add(codec.IndexPath(codec.FieldPath(at, "envFiles"), i), "must be absolute: the worker reads it, and reads nothing that a sandbox can write")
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
			faults.Add(codec.FieldPath(codec.IndexPath(codec.FieldPath(at, "ports"), i), "protocol"), "must be TCP in a sandbox")
		}
	}
}

func checkMounts(at string, mounts []*v1.Sandbox_Mount, faults *apierr.Faults) {
	seen := once{}
	for item, mount := range items(at, mounts, maxMounts, faults) {
		checkAbsolute(codec.FieldPath(item, "hostPath"), mount.GetHostPath(), faults)
		inside, field := path.Clean(cmp.Or(mount.GetPath(), mount.GetHostPath())), codec.FieldPath(item, "path")
		if mount.GetPath() != "" {
			checkAbsolute(field, mount.GetPath(), faults)
		}
		seen.check(field, inside, faults)
		taken := []string{sandboxes.DataDir, sandboxes.VolumesDir, sandboxes.OwnDir, "/proc", "/dev", "/sys"}
		if i := slices.IndexFunc(taken, func(dir string) bool { return sandboxes.Within(inside, dir) || sandboxes.Within(dir, inside) }); i >= 0 {
			faults.Add(field, "%s overlaps %s, which the sandbox has of its own; give another path", apierr.Quote(inside), taken[i])
		}
	}
}

func checkAbsolute(at, name string, faults *apierr.Faults) {
	if !path.IsAbs(name) {
		faults.Add(at, "must be an absolute path")
	}
	checkSystemText(at, name, maxPathBytes, faults)
}

// CheckLimits checks those of a program.
func CheckLimits(at string, limits *v1.Limits, spec *v1.ExecutableSpec, faults *apierr.Faults) {
	check := func(field, text string, parse func(string) (int64, error), least int64, leastText string) {
		amount, err := parse(text)
		if faults.Check(codec.FieldPath(at, field), err); err == nil && text != "" && amount < least && spec.MaySandbox() {
			faults.Add(codec.FieldPath(at, field), "must be at least %s for a sandbox", leastText)
		}
	}
	check("cpu", limits.GetCpu(), quantity.MilliCPU, leastMilliCPU, "10m")
	check("memory", limits.GetMemory(), quantity.Bytes, leastMemory, "64Mi")
	check("disk", limits.GetDisk(), quantity.Bytes, leastDisk, "1Mi")
	if limits.GetProcesses() > maxProcesses {
		faults.Add(codec.FieldPath(at, "processes"), "must be at most %d", maxProcesses)
	}
	if !spec.MaySandbox() && (limits.GetDisk() != "" || limits.GetProcesses() != 0) {
		faults.Add(at, "can have disk and processes only with the execution type SANDBOX, which alone enforces them")
	}
}

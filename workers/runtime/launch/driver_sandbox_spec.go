package launch

import (
	"cmp"
	"errors"
	"net"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/roost/roost/proto/syntax/sandboxes"
	"github.com/roost/roost/workers/runtime/image"
	"github.com/roost/roost/workers/runtime/sandbox"
)

// sandboxSpec translates a resolved run for package sandbox. The image, which may be nil, supplies the program,
// directory, user and variables that the run's own spec leaves out. The run's resolved values are updated to match.
func sandboxSpec(r *Run, root *image.Image) (sandbox.Spec, error) {
	given := r.input.Spec
	spec := baseSandboxSpec(r)
	spec.Root, spec.Mounts = given.GetSandbox().GetRootDirectory(), sandboxMounts(r)
	var defaults image.Summary
	if root != nil {
		spec.Root, spec.RootIsImage = root.Root, true
		defaults = root.Summary
	}

	switch {
	case given.GetExecutablePath() != "":
		spec.Args = append([]string{r.executablePath()}, r.resolved.args...)
	case len(r.resolved.args) > 0:
		spec.Args = slices.Concat(defaults.Entrypoint, r.resolved.args)
	default:
		spec.Args = slices.Concat(defaults.Entrypoint, defaults.Cmd)
	}
	if len(spec.Args) == 0 {
		return spec, errors.New("the image names no program, so executablePath must")
	}

	home := "/"
	if r.input.Home != "" {
		home = sandboxes.DataDir
	}
	r.resolved.dir = under(cmp.Or(defaults.WorkingDir, home), r.expandCodeDir(given.GetWorkingDirectory()))
	for _, entry := range append(slices.Clone(defaults.Env), "PATH="+sandbox.DefaultPath) {
		name, value, _ := strings.Cut(entry, "=")
		if _, set := r.resolved.env[name]; !set {
			r.resolved.env[name] = variable{value: value, inherited: true}
		}
	}
	spec.Dir, spec.User, spec.Env = r.resolved.dir, defaults.User, r.resolved.entries()
	return spec, nil
}

// baseSandboxSpec is the part of the spec that a worker which adopts the sandbox needs too.
func baseSandboxSpec(r *Run) sandbox.Spec {
	in := &r.input
	spec := sandbox.Spec{
		Folder: in.Folder, Record: r.file(processFile), DataDir: in.Home, DataIsCopy: in.HomeIsCopy,
		Memory: in.Memory, Terminal: in.Spec.GetTerminal() != nil, Limits: in.limits(),
		SelfAPI: in.SelfAPI, Outbound: in.Spec.GetSandbox().GetOutbound(), OnOutbound: in.OnOutbound,
		Published: map[string]uint16{},
	}
	if in.Serves {
		return spec // only the router reaches an actor, so it has no ports on the worker
	}
	for _, port := range r.ports.ports {
		// The spec's address comes first, since an adopted run's table has the published one in place of a wildcard.
		declared, _ := choosePort(in.Spec.GetPorts(), port.GetName(), true)
		address := cmp.Or(declared.GetAddress(), port.GetAddress())
		spec.Published[net.JoinHostPort(address, strconv.Itoa(int(port.GetPort())))] = uint16(port.GetPort())
	}
	return spec
}

func sandboxMounts(r *Run) (mounts []sandbox.Mount) {
	for _, mount := range r.input.Spec.GetSandbox().GetMounts() {
		mounts = append(mounts, sandbox.Mount{Host: mount.GetHostPath(), Path: path.Clean(cmp.Or(mount.GetPath(), mount.GetHostPath()))})
	}
	for _, own := range r.input.Paths {
		mounts = append(mounts, sandbox.Mount{Host: own.Host, Path: own.Inside, Writable: !own.ReadOnly, Own: true})
	}
	if r.input.Spec.GetPemCertificates() != nil {
		mounts = append(mounts, sandbox.Mount{Host: r.certificateFolder(), Path: certificatesInside, Own: true})
	}
	return mounts
}

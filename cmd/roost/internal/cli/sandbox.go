package cli

import (
	"path/filepath"
	"strings"

	"github.com/spf13/pflag"
	"google.golang.org/protobuf/proto"

	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/syntax/sandboxes"
)

// sandboxFlags are the part of a program's flags that is about its sandbox.
type sandboxFlags struct {
	wanted      bool
	image, root string
	pullSecret  string
	mounts      []string
	outbound    v1.Outbound
	limits      v1.Limits
}

func (s *sandboxFlags) bind(flags *pflag.FlagSet) {
	flags.BoolVar(&s.wanted, "sandbox", false, "run the program in gVisor; --image and --root-directory imply it")
	flags.StringVar(&s.image, "image", "", "the sandbox's root: a registry's reference, oci:DIRECTORY[:TAG] or tar:FILE[:TAG]; PROGRAM may then be left out")
	flags.StringVar(&s.pullSecret, "pull-secret", "", "a secret with credentials for the image's registry, as USER:PASSWORD or Docker's config.json")
	flags.StringVar(&s.root, "root-directory", "", "the sandbox's root, as a directory on the worker (default: the worker's system directories)")
	flags.StringArrayVar(&s.mounts, "mount", nil, "a path of the worker that the sandbox can read, as PATH or PATH:PATH-INSIDE")
	flags.BoolVar(&s.outbound.Internet, "internet", false, "let the sandbox connect to public addresses")
	flags.StringSliceVar(&s.outbound.Allow, "allow", nil, "let it connect to a network or a service, such as 10.1.0.0/16 or 10.0.0.5:5432")
	flags.StringVar(&s.limits.Cpu, "cpu", "", "a sandbox's limit, and what an awake actor takes of its worker's --cpu")
	flags.StringVar(&s.limits.Memory, "memory", "", "a sandbox's limit, and what an awake actor takes of its worker's --memory")
	flags.StringVar(&s.limits.Disk, "disk", "", "how much a sandbox may write")
	flags.Uint32Var(&s.limits.Processes, "processes", 0, "how many processes and threads a sandbox may have (default 1024)")
}

// apply leaves a flag that was given without --sandbox in the spec, for the server to refuse.
func (s *sandboxFlags) apply(spec *v1.ExecutableSpec) {
	if s.wanted || s.image != "" || s.root != "" {
		spec.ExecutionType = v1.ExecutableSpec_SANDBOX
	}
	sandbox := &v1.Sandbox{Image: s.image, PullSecret: s.pullSecret, RootDirectory: s.root, Outbound: unlessEmpty(&s.outbound), Limits: unlessEmpty(&s.limits)}
	for _, text := range s.mounts {
		host, inside, _ := strings.Cut(text, ":")
		sandbox.Mounts = append(sandbox.Mounts, &v1.Sandbox_Mount{HostPath: host, Path: inside})
	}
	spec.Sandbox = unlessEmpty(sandbox)
}

func unlessEmpty[M proto.Message](message M) (none M) {
	if proto.Size(message) == 0 {
		return none
	}
	return message
}

// makeSandboxPathsAbsolute makes the worker's paths in a sandbox's spec start here.
func makeSandboxPathsAbsolute(sandbox *v1.Sandbox) (err error) {
	absolute := func(path string) string {
		if path != "" && err == nil {
			path, err = filepath.Abs(path)
		}
		return path
	}
	if sandbox == nil {
		return nil
	}
	for _, source := range []sandboxes.Source{sandboxes.Layout, sandboxes.Tarball} {
		if path, found := strings.CutPrefix(sandbox.GetImage(), string(source)); found {
			sandbox.Image = string(source) + absolute(path)
		}
	}
	sandbox.RootDirectory = absolute(sandbox.GetRootDirectory())
	for _, mount := range sandbox.GetMounts() {
		mount.HostPath = absolute(mount.GetHostPath())
	}
	return err
}

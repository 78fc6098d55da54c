//go:build linux

package sandbox

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	specs "github.com/opencontainers/runtime-spec/specs-go"
)

// configFile is the OCI configuration, which makes a sandbox's folder a bundle for runsc.
const configFile = "config.json"

const maxOpenFiles = 65536

// rootCapabilities let the sandbox's root own and install things, but not lift its limits.
var rootCapabilities = []string{
	"CAP_CHOWN", "CAP_DAC_OVERRIDE", "CAP_FOWNER", "CAP_FSETID", "CAP_KILL", "CAP_NET_BIND_SERVICE",
	"CAP_SETFCAP", "CAP_SETGID", "CAP_SETPCAP", "CAP_SETUID", "CAP_SYS_CHROOT",
}

// processOf describes the sandbox's first process. It looks the spec's user up in the files under root.
func processOf(spec Spec, root string, l limits) (*specs.Process, error) {
	user, home, err := lookUpUser(root, spec.User)
	if err != nil {
		return nil, err
	}
	process := &specs.Process{
		Terminal: spec.Terminal, User: user, Args: spec.Args, Env: spec.Env, Cwd: spec.Dir, NoNewPrivileges: true,
		Capabilities: &specs.LinuxCapabilities{Bounding: rootCapabilities},
		Rlimits: []specs.POSIXRlimit{
			{Type: "RLIMIT_NPROC", Hard: l.processes, Soft: l.processes},
			{Type: "RLIMIT_NOFILE", Hard: maxOpenFiles, Soft: maxOpenFiles},
		},
	}
	if user.UID == 0 {
		process.Capabilities.Effective, process.Capabilities.Permitted = rootCapabilities, rootCapabilities
	}
	if l.disk > 0 {
		process.Rlimits = append(process.Rlimits, specs.POSIXRlimit{Type: "RLIMIT_FSIZE", Hard: uint64(l.disk), Soft: uint64(l.disk)})
	}
	if !slices.ContainsFunc(spec.Env, func(entry string) bool { return strings.HasPrefix(entry, "HOME=") }) {
		process.Env = append(slices.Clone(spec.Env), "HOME="+home)
	}
	return process, nil
}

// ociConfig describes the sandbox to runsc. It has the network namespace by a path, and changes nothing.
func (s *Sandbox) ociConfig(networkPath string) specs.Spec {
	scratch := s.record.scratchDir()
	tmp := specs.Mount{Destination: "/tmp", Type: "tmpfs", Source: "tmpfs", Options: []string{"mode=1777"}}
	if s.limits.disk > 0 {
		tmp.Options = append(tmp.Options, fmt.Sprint("size=", s.limits.disk))
	}
	mounts := []specs.Mount{{Destination: "/proc", Type: "proc", Source: "proc"}, tmp}
	for i, mount := range s.layout.mounts {
		access := "ro"
		if mount.Writable {
			access = "rw"
		}
		// Not rbind: what is mounted further down may be anything, and would stay writable.
		options := []string{"bind", access, "nosuid", "nodev"}
		mounts = append(mounts, specs.Mount{Destination: mount.Path, Type: "bind", Source: s.layout.source(scratch, i), Options: options})
	}
	return specs.Spec{
		Version: "1.2.0", Hostname: hostname, Process: s.process, Hooks: s.hooks,
		Root: &specs.Root{Path: stagedRoot(scratch)}, Mounts: mounts,
		Linux: &specs.Linux{Namespaces: []specs.LinuxNamespace{
			{Type: specs.PIDNamespace}, {Type: specs.IPCNamespace}, {Type: specs.UTSNamespace}, {Type: specs.MountNamespace},
			{Type: specs.NetworkNamespace, Path: networkPath},
		}},
	}
}

// writeBundle writes the OCI configuration, and gives the writable directories to the program's user.
func (s *Sandbox) writeBundle() error {
	for _, mount := range s.layout.mounts {
		if !mount.Writable {
			continue
		}
		if err := os.Chown(mount.Host, int(s.process.User.UID), int(s.process.User.GID)); err != nil {
			return err
		}
	}
	text, err := json.Marshal(s.ociConfig(s.network.SandboxPath()))
	if err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(s.folder, configFile), text, 0o600)
}

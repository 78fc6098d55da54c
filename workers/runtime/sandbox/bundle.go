//go:build linux

package sandbox

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	specs "github.com/opencontainers/runtime-spec/specs-go"

	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/syntax/quantity"
)

// configFile is the OCI configuration, which makes a sandbox's folder a bundle for runsc.
const configFile = "config.json"

const (
	defaultProcesses = 1024
	maxOpenFiles     = 65536
)

// limits are a spec's, as numbers. 0 means none.
type limits struct {
	given                  *v1.Limits
	milliCPU, memory, disk int64
	processes              uint64
}

func limitsOf(given *v1.Limits) limits {
	l := limits{given: given, processes: uint64(cmp.Or(given.GetProcesses(), defaultProcesses))}
	// All three were checked at the create.
	l.milliCPU, _ = quantity.MilliCPU(given.GetCpu())
	l.memory, _ = quantity.Bytes(given.GetMemory())
	l.disk, _ = quantity.Bytes(given.GetDisk())
	return l
}

// rootCapabilities let root own and install things in the sandbox, and not lift its limits.
var rootCapabilities = []string{
	"CAP_CHOWN", "CAP_DAC_OVERRIDE", "CAP_FOWNER", "CAP_FSETID", "CAP_KILL", "CAP_NET_BIND_SERVICE",
	"CAP_SETFCAP", "CAP_SETGID", "CAP_SETPCAP", "CAP_SETUID", "CAP_SYS_CHROOT",
}

func processOf(spec Spec, root string, l limits) (*specs.Process, error) {
	user, home, err := lookUpUser(root, spec.User)
	if err != nil {
		return nil, err
	}
	process := &specs.Process{
		Terminal: spec.Terminal, User: user, Args: spec.Args, Env: spec.Env, Cwd: spec.Dir, NoNewPrivileges: true,
		Capabilities: &specs.LinuxCapabilities{Bounding: rootCapabilities},
		Rlimits:      []specs.POSIXRlimit{{Type: "RLIMIT_NPROC", Hard: l.processes, Soft: l.processes}, {Type: "RLIMIT_NOFILE", Hard: maxOpenFiles, Soft: maxOpenFiles}},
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

// writeBundle writes the OCI configuration, and hands the writable directories to the program's user.
func (s *Sandbox) writeBundle() (err error) {
	config := specs.Spec{
		Version: "1.2.0", Hostname: hostname, Process: s.process, Hooks: s.hooks, Root: &specs.Root{Path: stagedRoot(s.record.scratchDir())},
		Mounts: []specs.Mount{
			{Destination: "/proc", Type: "proc", Source: "proc"},
			{Destination: "/tmp", Type: "tmpfs", Source: "tmpfs", Options: []string{"mode=1777"}},
		},
		Linux: &specs.Linux{Namespaces: []specs.LinuxNamespace{
			{Type: specs.PIDNamespace}, {Type: specs.IPCNamespace}, {Type: specs.UTSNamespace}, {Type: specs.MountNamespace},
			{Type: specs.NetworkNamespace, Path: s.network.SandboxPath()},
		}},
	}
	if tmp := &config.Mounts[1]; s.limits.disk > 0 {
		tmp.Options = append(tmp.Options, fmt.Sprint("size=", s.limits.disk))
	}
	for i, mount := range s.view.mounts {
		access := "ro"
		if mount.Writable {
			access, err = "rw", errors.Join(err, os.Chown(mount.Host, int(s.process.User.UID), int(s.process.User.GID)))
		}
		// Not rbind: what is mounted further down may be anything, and would stay writable.
		config.Mounts = append(config.Mounts, specs.Mount{Destination: mount.Path, Type: "bind", Source: s.view.source(s.record.scratchDir(), i), Options: []string{"bind", access, "nosuid", "nodev"}})
	}
	text, unwritten := json.Marshal(config)
	return errors.Join(err, unwritten, os.WriteFile(filepath.Join(s.folder, configFile), text, 0o600))
}

func (l limits) overlayFlag() string {
	if l.disk > 0 {
		return fmt.Sprint("--overlay2=root:memory,size=", l.disk)
	}
	return "--overlay2=root:memory"
}

//go:build !linux

package sandbox

import (
	"context"
	"errors"
	"net"
	"os"

	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/workers/runtime/process"
)

// gVisor runs only on Linux. Elsewhere there is never a Runtime, and so never a Sandbox.

var errNotLinux = errors.New("gVisor runs only on Linux")

type (
	Runtime struct{}
	Sandbox struct{ *process.Process }
	Warm    struct{ Pipes [2]string }
)

func Detect(Settings) (*Runtime, error) { return nil, errNotLinux }

func Examine(Settings) (*Runtime, []Finding) {
	return nil, []Finding{{Need: "Linux", Err: errNotLinux, Advice: "Run a worker on a Linux machine."}}
}

func EndLeftovers(string) error { return nil }

func SelfURL() string { return "" }

func (*Sandbox) CheckpointAside(context.Context, string, func() error) error { return errNotLinux }

func (*Runtime) Platform() *v1.SandboxPlatform                 { return nil }
func (*Runtime) CheckMountable(string) error                   { return errNotLinux }
func (*Runtime) Start(context.Context, Spec) (*Sandbox, error) { return nil, errNotLinux }

func (*Runtime) TakeWarm(Spec) *Warm { return nil }
func (*Runtime) ReleaseWarm(*Warm)   {}
func (*Runtime) WarmCount() int      { return 0 }
func (*Runtime) Close()              {}

func (*Runtime) Adopt(_ Spec, runsc *process.Process) (*Sandbox, error) {
	return &Sandbox{runsc}, errNotLinux
}

func (*Sandbox) Dial(context.Context, uint16) (net.Conn, error)         { return nil, errNotLinux }
func (*Sandbox) Checkpoint(context.Context, string, func() error) error { return errNotLinux }

func (*Sandbox) ExecOutput(context.Context, Command, string, int) (int, string, error) {
	return 0, "", errNotLinux
}

func (*Sandbox) DirAndEnv() (dir string, env []string) { return "", nil }

func (*Sandbox) Exec(_, _ context.Context, _ Command, _ Stdio, _ func()) (int, error) {
	return 0, errNotLinux
}

func (*Sandbox) Reclaim(context.Context, Spec) error { return errNotLinux }
func (*Sandbox) MovedDatabase() string               { return "" }
func (*Sandbox) MemoryBytes() int64                  { return 0 }

func VersionOf([]string) (string, error)     { return "", errNotLinux }
func WatchOpens(string) (func() bool, error) { return nil, errNotLinux }

func (*Sandbox) Terminal() (master, device *os.File, _ error) { return nil, nil, errNotLinux }

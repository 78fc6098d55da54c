package node

import (
	"context"
	"time"

	"go.uber.org/zap"

	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/workers/agent/inside"
	"github.com/roost/roost/workers/runtime/launch"
	"github.com/roost/roost/workers/runtime/logs"
	"github.com/roost/roost/workers/runtime/probe"
	"github.com/roost/roost/workers/runtime/process"
	"github.com/roost/roost/workers/runtime/terminal"
)

// Launcher is what the agent uses of launch.Launcher, which documents the methods. Tests put a fake in its place.
type Launcher interface {
	Prepare(launch.Input) (Run, error)
	Adopt(launch.Input) (Run, error)
	EndLeftovers(ctx context.Context, order launch.Input, gently bool) error
	Logs(folder string) *logs.Set

	FetchImage(context.Context, launch.Input) error
	ImageTenants() []string
	DropImages(tenantUIDs []string)

	Platform() (*v1.SandboxPlatform, error)
	WarmSandboxes() int
	Close()
}

// Run is what the agent uses of launch.Run, which documents the methods.
type Run interface {
	lifeCycle
	description
	checkpointer
	probe.Target
	inside.Run
}

type lifeCycle interface {
	Start(context.Context) error
	Freeze() error
	Thaw()
	Stop(context.Context, process.Stop) (killed bool, err error)
	End(ctx context.Context, gently bool) (killed bool, err error)
	KillForDisk()
	Close()

	Exited() <-chan struct{}
	HasExited() bool
	Restarted() <-chan struct{}
}

type description interface {
	Launch() *v1.Launch
	ForgetEnvironment()
	Grace() time.Duration
	Pid() int32
	Pids() []int
	Terminal() *terminal.Terminal
	Severed() string

	Exit() process.Exit
	Tail(limit int64) string
	Strays() int
	LostOutput() int64
}

// checkpointer applies only to a run for which Sandboxed is true.
type checkpointer interface {
	Sandboxed() bool
	MemoryBytes() int64
	Checkpoint(ctx context.Context, dir string, finish func() error) error
	CheckpointAside(ctx context.Context, dir string, finish func() error) error
	Reclaim(context.Context) error
	MovedDatabase() string
}

// NewLauncher returns the launcher of real programs. The caller must close it.
func NewLauncher(settings launch.Settings, dir string, logger *zap.Logger) Launcher {
	return realLauncher{launch.New(settings, dir, logger)}
}

// realLauncher only converts *launch.Run to Run.
type realLauncher struct{ *launch.Launcher }

func (l realLauncher) Prepare(order launch.Input) (Run, error) {
	return asRun(l.Launcher.Prepare(order))
}
func (l realLauncher) Adopt(order launch.Input) (Run, error) { return asRun(l.Launcher.Adopt(order)) }

// asRun keeps a nil pointer from becoming an interface that is not nil.
func asRun(run *launch.Run, err error) (Run, error) {
	if err != nil {
		return nil, err
	}
	return run, nil
}

package launch

import (
	"cmp"
	"net/http"
	"time"

	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/workers/runtime/logs"
)

// Input says what to launch.
type Input struct {
	Spec *v1.ExecutableSpec
	// Metadata is that of the executable or actor.
	Metadata *v1.Metadata
	// Replica is the run's number in its replica set, or 0.
	Replica uint64
	// Folder is for the run's own files, and Logs is what Launcher.Logs gave for it.
	Folder string
	Logs   *logs.Set
	// Home is where relative paths start. Empty means the worker's own directory.
	Home string
	// Serves is set for an actor. It gives the program the port "http", in $HOST and $PORT.
	Serves bool
	// Env is set last, and is not expanded. A sandbox does not get it, since its memory may be restored as another actor.
	Env   []*v1.EnvVar
	Paths []Path
	// Secrets must hold the value of each secret that the spec names.
	Secrets *v1.Confidences
	// Peer returns another executable of the tenant, or nil if there is none of that name.
	Peer func(name string) (*v1.Executable, error)
	// Host is the worker's address for other machines, if it has one.
	Host string
	// Cancelled, if set, is asked just before the program starts. True calls the start off.
	Cancelled func() bool

	SandboxOptions
}

// SandboxOptions are the parts of the input that only a sandbox uses.
type SandboxOptions struct {
	// Limits overrides those of the spec.
	Limits *v1.Limits
	// ImageDigest, if set, pins the spec's image.
	ImageDigest string
	// Memory is the directory of a checkpoint to restore, or empty for a fresh start.
	Memory       string
	StartTimeout time.Duration
	// HomeIsCopy says that Home has just been filled from a snapshot, so that a failed start may lose it.
	HomeIsCopy bool
	// NoWarmSandbox forbids a warm sandbox. It is for the retry after a failure in one.
	NoWarmSandbox bool
	// SelfAPI answers the sandbox's requests to $ROOST_SELF_URL.
	SelfAPI http.Handler
	// OnOutbound, if set, blocks all outbound traffic, and is called whenever the sandbox tries any.
	OnOutbound func()
}

// Path is a directory that a program finds through a variable.
type Path struct {
	Variable string
	// Host is its path on the worker, and Inside its path in a sandbox.
	Host, Inside string
	ReadOnly     bool
	// Shared is set if other programs use it too, so that its file modes must not be changed.
	Shared bool
}

// limits are the ones in force for a sandbox.
func (in *Input) limits() *v1.Limits { return cmp.Or(in.Limits, in.Spec.GetSandbox().GetLimits()) }

// Package launch is the one way in which programs start: those of executables, of
// actors and of probes. It settles a spec's arguments, environment, ports and
// certificates, and then tries its execution types in order. It also finds a run
// again after its worker has restarted.
package launch

import (
	"net/http"
	"path/filepath"
	"sync"
	"time"

	"go.uber.org/zap"

	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/workers/runtime/ide"
	"github.com/roost/roost/workers/runtime/image"
	"github.com/roost/roost/workers/runtime/logs"
	"github.com/roost/roost/workers/runtime/process"
	"github.com/roost/roost/workers/runtime/sandbox"
)

// Settings are a worker's, for all of its programs.
type Settings struct {
	// StopGrace is the default for specs that set none.
	StopGrace time.Duration
	// LogFileBytes is the size at which a log is rotated.
	LogFileBytes int64
	IDE          ide.Settings
	Sandbox      sandbox.Settings
	Images       image.Sources
	// ImageBytes bounds the images that are kept, and ImageTimeout the fetching of one.
	ImageBytes   int64
	ImageTimeout time.Duration
	// KeepFreeBytes is what a tenant's image must leave of the disk.
	KeepFreeBytes int64
}

// Launcher starts the programs of one worker.
type Launcher struct {
	settings Settings
	logger   *zap.Logger
	ide      *ide.Client
	images   *image.Store
	// sandboxes is nil for the reason in noSandboxes.
	sandboxes   *sandbox.Runtime
	noSandboxes error
	// takenPorts keeps two programs that have not listened yet from getting one port.
	takenPorts sync.Map
	// starting bounds the processes that are being started, since each blocks a thread.
	starting chan struct{}
}

// New returns a launcher that keeps images in dir. The caller must close it.
func New(settings Settings, dir string, logger *zap.Logger) *Launcher {
	const atOnce = 4
	process.KeepHangUpsForPrograms()
	l := &Launcher{
		settings: settings, logger: logger, ide: ide.New(settings.IDE), starting: make(chan struct{}, atOnce),
		images: &image.Store{Sources: settings.Images, Dir: filepath.Join(dir, "images"), MaxBytes: settings.ImageBytes, KeepFreeBytes: settings.KeepFreeBytes},
	}
	settings.Sandbox.SpareDir, settings.Sandbox.Logger = filepath.Join(dir, "spares"), logger
	if err := RemoveSandboxes(settings.Sandbox.SpareDir); err != nil {
		logger.Warn("a spare sandbox of an earlier worker is left", zap.Error(err))
	}
	l.sandboxes, l.noSandboxes = sandbox.Detect(settings.Sandbox)
	return l
}

// Close ends the connection to the IDE, and the spare sandboxes.
func (l *Launcher) Close() {
	if l.ide.Close(); l.sandboxes != nil {
		l.sandboxes.Close()
	}
}

// Logs returns those of the run in a folder.
func (l *Launcher) Logs(folder string) *logs.Set {
	return logs.Open(folder, l.settings.LogFileBytes, l.logger)
}

// Order says what to launch.
type Order struct {
	Spec *v1.ExecutableSpec
	// Metadata is that of the executable or actor.
	Metadata *v1.Metadata
	// Replica is the run's number in its set, or 0.
	Replica uint64
	// Folder is for the run's own files, and Logs is what Launcher.Logs gave for it.
	Folder string
	Logs   *logs.Set
	// Home is where relative paths start. Empty means the worker's own directory.
	Home string
	// Serves gives the program the port "http", in $HOST and $PORT.
	Serves bool
	// Env is set last, and is not expanded. A sandbox goes without: its memory may go on as another's.
	Env   []*v1.EnvVar
	Paths []Path
	// Confidences must have the secrets that the spec names.
	Confidences *v1.Confidences
	// Peer returns another executable of the tenant, or nil.
	Peer func(name string) (*v1.Executable, error)
	// Host is the worker's address for other machines, if it has one.
	Host string
	// Withdrawn, if set, is asked last of all whether the launch can be spared.
	Withdrawn func() bool

	// These are only for a sandbox. Limits outranks the spec's, and Memory is a checkpoint to go on from.
	Limits              *v1.Limits
	ImageDigest, Memory string
	StartTimeout        time.Duration
	// HomeIsCopy says that Home has just been filled from a snapshot.
	HomeIsCopy bool
	// NoSpare is for the try that follows ErrInSpare.
	NoSpare bool
	// Door is what a sandbox reaches at $ROOST_SELF_URL.
	Door http.Handler
	// OnOutbound, if set, is called whenever a sandbox tries to reach outside, which it then cannot.
	OnOutbound func()
}

// Path is a directory that a program finds through a variable.
type Path struct {
	Variable string
	// Inside is where a sandbox has it.
	Host, Inside string
	ReadOnly     bool
	// Shared is set if other programs have it too, so that it must be left as it is.
	Shared bool
}

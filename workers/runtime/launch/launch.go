// Package launch is the one way in which a worker starts programs: those of executables, of actors and of probes.
//
// Launcher.Prepare resolves a spec's arguments, environment and ports into a Run. Run.Start then tries the spec's
// execution types in order, each through its driver (see driver.go). Launcher.Adopt finds a run again after its
// worker has restarted.
package launch

import (
	"context"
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
	// KeepFreeBytes is how much of the disk must stay free when a tenant's image is fetched.
	KeepFreeBytes int64
}

// Launcher starts the programs of one worker.
type Launcher struct {
	settings Settings
	logger   *zap.Logger
	drivers  map[v1.ExecutableSpec_ExecutionType]driver
	// ide and sandboxes are kept for the work that concerns no single run, such as closing them.
	ide       *ide.Client
	sandboxes *sandboxDriver
	// takenPorts keeps two programs that have not listened yet from getting one port.
	takenPorts sync.Map
}

// New returns a launcher that keeps images and warm sandboxes in dir. The caller must close it.
func New(settings Settings, dir string, logger *zap.Logger) *Launcher {
	process.KeepHangUpsForPrograms()
	l := &Launcher{settings: settings, logger: logger, ide: ide.New(settings.IDE), sandboxes: newSandboxDriver(settings, dir, logger)}
	l.drivers = map[v1.ExecutableSpec_ExecutionType]driver{
		v1.ExecutableSpec_PROCESS: newProcessDriver(),
		v1.ExecutableSpec_SANDBOX: l.sandboxes,
		v1.ExecutableSpec_IDE:     ideDriver{l.ide},
	}
	return l
}

// Close ends the connection to the IDE, and the warm sandboxes.
func (l *Launcher) Close() {
	l.ide.Close()
	l.sandboxes.close()
}

// Logs returns the logs of the run in a folder.
func (l *Launcher) Logs(folder string) *logs.Set {
	return logs.Open(folder, l.settings.LogFileBytes, l.logger)
}

// Platform describes this worker's gVisor and CPU. It is nil, with the reason, if the worker cannot run sandboxes.
func (l *Launcher) Platform() (*v1.SandboxPlatform, error) {
	if l.sandboxes.runtime == nil {
		return nil, l.sandboxes.unavailable
	}
	return l.sandboxes.runtime.Platform(), nil
}

// WarmSandboxes is how many warm sandboxes are ready for a wake.
func (l *Launcher) WarmSandboxes() int {
	if l.sandboxes.runtime == nil {
		return 0
	}
	return l.sandboxes.runtime.WarmCount()
}

// FetchImage fetches the spec's image, if it names one, so that a later launch need not wait for it.
func (l *Launcher) FetchImage(ctx context.Context, input Input) error {
	fetched, err := l.sandboxes.imageFor(ctx, input)
	if fetched != nil {
		fetched.Release()
	}
	return err
}

// ImageTenants returns the uids of the tenants that have images on this worker.
func (l *Launcher) ImageTenants() []string { return l.sandboxes.images.Tenants() }

// DropImages removes the images of deleted tenants, given by their uids.
func (l *Launcher) DropImages(tenants []string) { l.sandboxes.images.DropTenants(tenants) }

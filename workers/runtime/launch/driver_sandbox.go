package launch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"go.uber.org/zap"

	"github.com/roost/roost/proto/sys/waits"
	"github.com/roost/roost/workers/runtime/image"
	"github.com/roost/roost/workers/runtime/sandbox"
	"github.com/roost/roost/workers/runtime/terminal"
)

// ErrInWarmSandbox marks a failure that may be due to the warm sandbox that the start used. The run's home may be incomplete
// by then, so the caller fills it again before it retries.
var ErrInWarmSandbox = errors.New("in a warm sandbox")

// sandboxDriver runs programs in gVisor.
type sandboxDriver struct {
	// runtime is nil if this worker cannot run sandboxes, and unavailable then says why.
	runtime      *sandbox.Runtime
	unavailable  error
	images       *image.Store
	imageTimeout time.Duration
}

func newSandboxDriver(settings Settings, dir string, logger *zap.Logger) *sandboxDriver {
	d := &sandboxDriver{
		imageTimeout: settings.ImageTimeout,
		images: &image.Store{
			Sources: settings.Images, Dir: filepath.Join(dir, "images"), MaxBytes: settings.ImageBytes, KeepFreeBytes: settings.KeepFreeBytes,
		},
	}
	settings.Sandbox.WarmDir, settings.Sandbox.Logger = filepath.Join(dir, "spares"), logger
	if err := RemoveSandboxes(settings.Sandbox.WarmDir); err != nil {
		logger.Warn("a warm sandbox of an earlier worker is left", zap.Error(err))
	}
	d.runtime, d.unavailable = sandbox.Detect(settings.Sandbox)
	return d
}

func (d *sandboxDriver) close() {
	if d.runtime != nil {
		d.runtime.Close()
	}
}

func (*sandboxDriver) isolation() isolation { return inSandbox{} }

// allowsFallback is true only on a worker that has no sandboxes at all. Otherwise a program could get out of its
// sandbox by making the start fail.
func (d *sandboxDriver) allowsFallback() bool { return d.runtime == nil }

func (d *sandboxDriver) start(ctx context.Context, r *Run) (instance, error) {
	if d.runtime == nil {
		err := fmt.Errorf("this worker cannot run sandboxes: %w", d.unavailable)
		if r.input.Memory != "" {
			err = fmt.Errorf("%w: %w", sandbox.ErrMismatch, err)
		}
		return nil, err
	}
	root, err := d.imageFor(ctx, r.input)
	if err != nil {
		return nil, err
	}
	if root != nil {
		r.releaseImage, r.launch.ImageDigest = root.Release, root.Digest
	}
	if err := d.prepareMounts(r, root); err != nil {
		return nil, err
	}
	spec, err := sandboxSpec(r, root)
	if err != nil {
		return nil, err
	}
	// Again, since the image has added to what probes inherit.
	if err := r.saveResolved(); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, cmp.Or(r.input.StartTimeout, d.imageTimeout))
	defer cancel()
	return d.startSandbox(ctx, r, spec)
}

// startSandbox uses a warm sandbox if one fits the spec.
func (d *sandboxDriver) startSandbox(ctx context.Context, r *Run, spec sandbox.Spec) (instance, error) {
	open := r.openStdio
	if !r.input.NoWarmSandbox {
		spec.Warm = d.runtime.TakeWarm(spec)
	}
	if spec.Warm != nil {
		defer d.runtime.ReleaseWarm(spec.Warm)
		// It was booted with pipes of its own, which become those of the run's logs.
		open = func() (none [3]*os.File, _ error) { return none, r.input.Logs.CaptureFrom(spec.Warm.Pipes) }
	}
	var box *sandbox.Sandbox
	err := r.startWithStdio(open, func(files [3]*os.File) (err error) {
		spec.Files = files
		if r.terminal != nil {
			spec.TerminalMaster = r.terminal.Master()
		}
		box, err = d.runtime.Start(ctx, spec)
		return err
	})
	switch {
	case err == nil:
		return sandboxInstance{box}, nil
	case spec.Warm != nil && ctx.Err() == nil:
		return nil, fmt.Errorf("%w: %w", ErrInWarmSandbox, err)
	}
	return nil, err
}

// imageFor returns nil if the spec names no image, or no sandbox could use it. The caller must release any other.
func (d *sandboxDriver) imageFor(ctx context.Context, input Input) (*image.Image, error) {
	reference := input.Spec.GetSandbox().GetImage()
	if reference == "" || d.runtime == nil {
		return nil, nil
	}
	pull := input.Secrets.GetImagePull()
	if pull == nil && input.Spec.GetSandbox().OwnsImage() {
		// A tenant's own image is never pulled with the operator's credentials.
		return nil, fmt.Errorf("image %s: the server has not said how to pull it", reference)
	}
	ctx, cancel := context.WithTimeout(ctx, d.imageTimeout)
	defer cancel()
	return d.images.Get(ctx, reference, input.ImageDigest, pull)
}

// prepareMounts refuses paths of the worker that no sandbox may see, and makes the run's read-only directories readable.
func (d *sandboxDriver) prepareMounts(r *Run, root *image.Image) (err error) {
	given := r.input.Spec.GetSandbox()
	if root == nil && given.GetRootDirectory() != "" {
		err = d.runtime.CheckMountable(given.GetRootDirectory())
	}
	for _, mount := range given.GetMounts() {
		err = cmp.Or(err, d.runtime.CheckMountable(mount.GetHostPath()))
	}
	for _, own := range r.input.Paths {
		if own.ReadOnly && !own.Shared {
			err = cmp.Or(err, makeWorldReadable(own.Host))
		}
	}
	if r.input.Spec.GetPemCertificates() != nil {
		err = cmp.Or(err, makeWorldReadable(r.certificateFolder()))
	}
	return err
}

// makeWorldReadable lets any user of a sandbox read a directory. The mode of its parent keeps the worker's other users out.
func makeWorldReadable(dir string) error {
	return filepath.WalkDir(dir, func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.Type() == fs.ModeSymlink {
			return err
		}
		return os.Chmod(name, 0o755)
	})
}

func (d *sandboxDriver) adopt(r *Run) (instance, error) {
	runsc, err := r.adoptProcess()
	if err != nil {
		return nil, err
	}
	box, unreachable := d.runtime.Adopt(baseSandboxSpec(r), runsc)
	if digest := r.launch.GetImageDigest(); digest != "" {
		r.releaseImage = d.images.Hold(digest, r.input.Secrets.GetImagePull())
	}
	if unreachable != nil {
		r.severed = "its network"
		r.input.Logs.Notef("the sandbox cannot be reached again: %v", unreachable)
	}
	if spec := r.input.Spec.GetTerminal(); spec != nil && !waits.IsClosed(box.Exited()) {
		master, device, err := box.Terminal()
		if err == nil {
			r.terminal, err = terminal.Adopt(spec, r.launch.GetTerminalSocketPath(), master, device)
		}
		if err != nil {
			r.input.Logs.Notef("the sandbox's terminal cannot be opened again: %v", err)
		}
	}
	return sandboxInstance{box}, nil
}

// RemoveSandboxes ends the sandboxes that an earlier worker has left in the folders of a directory, and removes the folders.
func RemoveSandboxes(dir string) (err error) {
	folders, _ := os.ReadDir(dir) // a missing directory holds none
	for _, entry := range folders {
		folder := filepath.Join(dir, entry.Name())
		failure := sandbox.EndLeftovers(folder)
		if failure == nil {
			failure = os.RemoveAll(folder)
		}
		err = errors.Join(err, failure)
	}
	return err
}

type sandboxInstance struct{ *sandbox.Sandbox }

var _ interface {
	freezer
	checkpointer
	execer
	prober
	dialer
	killer
} = sandboxInstance{}

func (s sandboxInstance) identity() (string, int32) { return strconv.Itoa(s.Pid()), int32(s.Pid()) }

func (s sandboxInstance) reclaim(ctx context.Context, r *Run) error {
	spec, given := baseSandboxSpec(r), r.input.Spec.GetSandbox()
	spec.Root, spec.RootIsImage = given.GetRootDirectory(), given.GetImage() != ""
	spec.Mounts = sandboxMounts(r)
	return s.Reclaim(ctx, spec)
}

func (s sandboxInstance) execDefaults() (string, []string) { return s.DirAndEnv() }

func (s sandboxInstance) exec(ctx, graceCtx context.Context, cmd command) (int32, error) {
	stdio := sandbox.Stdio{Files: cmd.files, Terminal: cmd.terminal}
	code, err := s.Exec(ctx, graceCtx, sandbox.Command{Args: cmd.args, Env: cmd.env, Dir: cmd.dir}, stdio, cmd.started)
	return int32(code), err
}

func (s sandboxInstance) runProbe(ctx context.Context, check *Run, limit int) (int, string, error) {
	args := append([]string{check.executablePath()}, check.resolved.args...)
	cmd := sandbox.Command{Args: args, Env: check.resolved.entries(), Dir: check.resolved.dir}
	return s.ExecOutput(ctx, cmd, check.input.Folder, limit)
}

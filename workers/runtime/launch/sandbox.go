package launch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/syntax/quantity"
	"github.com/roost/roost/proto/syntax/sandboxes"
	"github.com/roost/roost/workers/runtime/image"
	"github.com/roost/roost/workers/runtime/process"
	"github.com/roost/roost/workers/runtime/sandbox"
	"github.com/roost/roost/workers/runtime/terminal"
)

// ErrInSpare marks a failure that may be a spare sandbox's own. The run's home may be in pieces then.
var ErrInSpare = errors.New("in a spare sandbox")

// Platform is nil, with the reason, if this worker cannot run sandboxes.
func (l *Launcher) Platform() (*v1.SandboxPlatform, error) {
	if l.sandboxes == nil {
		return nil, l.noSandboxes
	}
	return l.sandboxes.Platform(), nil
}

// Spares is how many sandboxes are booted ahead.
func (l *Launcher) Spares() int {
	if l.sandboxes == nil {
		return 0
	}
	return l.sandboxes.Spares()
}

// RemoveSandboxes ends and removes those that an earlier worker has left in the folders of a directory.
func RemoveSandboxes(dir string) (err error) {
	folders, _ := os.ReadDir(dir) // then there are none
	for _, entry := range folders {
		folder := filepath.Join(dir, entry.Name())
		unended := sandbox.EndLeftovers(folder)
		if err = errors.Join(err, unended); unended == nil {
			err = errors.Join(err, os.RemoveAll(folder))
		}
	}
	return err
}

// FetchImage spares a later launch the wait for an image, if the spec has one.
func (l *Launcher) FetchImage(ctx context.Context, order Order) error {
	fetched, err := l.imageFor(ctx, order)
	if fetched != nil {
		fetched.Release()
	}
	return err
}

func (l *Launcher) imageFor(ctx context.Context, order Order) (*image.Image, error) {
	reference := order.Spec.GetSandbox().GetImage()
	if reference == "" || l.sandboxes == nil {
		return nil, nil
	}
	pull := order.Confidences.GetImagePull()
	if pull == nil && order.Spec.GetSandbox().OwnsImage() {
		return nil, fmt.Errorf("image %s: the server has not said how to pull it", reference) // never as the operator
	}
	ctx, cancel := context.WithTimeout(ctx, l.settings.ImageTimeout)
	defer cancel()
	return l.images.Get(ctx, reference, order.ImageDigest, pull)
}

// ImageAreas returns the uids of the tenants that have images on this worker.
func (l *Launcher) ImageAreas() []string { return l.images.Areas() }

// DropImages removes those of deleted tenants.
func (l *Launcher) DropImages(areas []string) { l.images.DropAreas(areas) }

func (r *Run) startInSandbox(ctx context.Context) error {
	l := r.launcher
	if l.sandboxes == nil {
		err := fmt.Errorf("this worker cannot run sandboxes: %w", l.noSandboxes)
		if r.order.Memory != "" {
			err = fmt.Errorf("%w: %w", sandbox.ErrMismatch, err)
		}
		return err
	}
	root, err := l.imageFor(ctx, r.order)
	if err != nil {
		return err
	}
	if root != nil {
		r.releaseImage, r.launch.ImageDigest = root.Release, root.Digest
	}
	spec, err := r.sandboxSpec(root)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, cmp.Or(r.order.StartTimeout, l.settings.ImageTimeout))
	defer cancel()
	open := r.openFiles
	if !r.order.NoSpare {
		spec.Spare = l.sandboxes.TakeSpare(spec)
	}
	if spec.Spare != nil {
		defer l.sandboxes.ReturnSpare(spec.Spare)
		open = func() (none [3]*os.File, _ error) { return none, r.order.Logs.CaptureFrom(spec.Spare.Pipes) }
	}
	err = r.startWithFiles(open, func(files [3]*os.File) error {
		spec.Files = files
		if r.terminal != nil {
			spec.TerminalMaster = r.terminal.Master()
		}
		started, err := l.sandboxes.Start(ctx, spec)
		if err == nil {
			r.use(started, started.Pid())
		}
		return err
	})
	if err != nil && spec.Spare != nil && ctx.Err() == nil {
		return fmt.Errorf("%w: %w", ErrInSpare, err)
	}
	return err
}

// sandboxSpec lets an image supply what the run's own spec leaves out.
func (r *Run) sandboxSpec(root *image.Image) (spec sandbox.Spec, err error) {
	given, defaults := r.order.Spec, image.Summary{}
	spec = r.sandboxSurroundings()
	if spec.Root = given.GetSandbox().GetRootDirectory(); root != nil {
		spec.Root, spec.RootIsImage, defaults = root.Root, true, root.Summary
	} else if spec.Root != "" {
		err = r.launcher.sandboxes.CheckShown(spec.Root)
	}
	spec.Mounts = r.sandboxMounts()
	for _, mount := range given.GetSandbox().GetMounts() {
		err = cmp.Or(err, r.launcher.sandboxes.CheckShown(mount.GetHostPath()))
	}
	for _, own := range r.order.Paths {
		if own.ReadOnly && !own.Shared {
			err = cmp.Or(err, openToAll(own.Host))
		}
	}
	if given.GetPemCertificates() != nil {
		err = cmp.Or(err, openToAll(r.certificateFolder()))
	}

	switch {
	case given.GetExecutablePath() != "":
		spec.Args = append([]string{r.executablePath()}, r.settled.args...)
	case len(r.settled.args) > 0:
		spec.Args = slices.Concat(defaults.Entrypoint, r.settled.args)
	default:
		spec.Args = slices.Concat(defaults.Entrypoint, defaults.Cmd)
	}
	if len(spec.Args) == 0 {
		err = cmp.Or(err, errors.New("the image names no program, so executablePath must"))
	}
	home := "/"
	if r.order.Home != "" {
		home = sandboxes.DataDir
	}
	r.settled.dir = under(cmp.Or(defaults.WorkingDir, home), r.inCode(given.GetWorkingDirectory()))
	for _, entry := range append(slices.Clone(defaults.Env), "PATH="+sandbox.DefaultPath) {
		name, value, _ := strings.Cut(entry, "=")
		if _, set := r.settled.env[name]; !set {
			r.settled.env[name] = variable{value: value, inherited: true}
		}
	}
	spec.Dir, spec.User, spec.Env = r.settled.dir, defaults.User, r.settled.entries()
	return spec, cmp.Or(err, r.saveSettled())
}

func (r *Run) sandboxMounts() (mounts []sandbox.Mount) {
	for _, mount := range r.order.Spec.GetSandbox().GetMounts() {
		mounts = append(mounts, sandbox.Mount{Host: mount.GetHostPath(), Path: path.Clean(cmp.Or(mount.GetPath(), mount.GetHostPath()))})
	}
	for _, own := range r.order.Paths {
		mounts = append(mounts, sandbox.Mount{Host: own.Host, Path: own.Inside, Writable: !own.ReadOnly, Own: true})
	}
	if r.order.Spec.GetPemCertificates() != nil {
		mounts = append(mounts, sandbox.Mount{Host: r.certificateFolder(), Path: certificatesInside, Own: true})
	}
	return mounts
}

// sandboxSurroundings is the part of the spec that a worker which adopts the sandbox needs too.
func (r *Run) sandboxSurroundings() sandbox.Spec {
	given := r.order.Spec.GetSandbox()
	spec := sandbox.Spec{
		Folder: r.order.Folder, Record: filepath.Join(r.order.Folder, processFile), DataDir: r.order.Home, DataIsCopy: r.order.HomeIsCopy, Memory: r.order.Memory, Door: r.order.Door,
		OnOutbound: r.order.OnOutbound,
		Terminal:   r.order.Spec.GetTerminal() != nil, Limits: cmp.Or(r.order.Limits, given.GetLimits()), Outbound: given.GetOutbound(), Published: map[string]uint16{},
	}
	if r.order.Serves {
		return spec // only the router reaches an actor
	}
	for _, port := range r.ports.ports {
		declared, _ := choosePort(r.order.Spec.GetPorts(), port.GetName(), true) // an adopted run's table has no wildcard
		address := cmp.Or(declared.GetAddress(), port.GetAddress())
		spec.Published[net.JoinHostPort(address, strconv.Itoa(int(port.GetPort())))] = uint16(port.GetPort())
	}
	return spec
}

// openToAll lets any user of a sandbox read a directory. Its parent keeps the worker's other users out.
func openToAll(dir string) error {
	return filepath.WalkDir(dir, func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.Type() == fs.ModeSymlink {
			return err
		}
		return os.Chmod(name, 0o755)
	})
}

func (r *Run) adoptSandbox(runsc *process.Process) {
	adopted, unreachable := r.launcher.sandboxes.Adopt(r.sandboxSurroundings(), runsc)
	if r.use(adopted, runsc.Pid()); r.launch.GetImageDigest() != "" {
		r.releaseImage = r.launcher.images.Hold(r.launch.GetImageDigest(), r.order.Confidences.GetImagePull())
	}
	if r.cutOff = unreachable != nil; r.cutOff {
		r.order.Logs.Notef("the sandbox cannot be reached again: %v", unreachable)
	}
	if spec := r.order.Spec.GetTerminal(); spec != nil && !r.HasExited() {
		if err := r.adoptTerminal(adopted, spec); err != nil {
			r.order.Logs.Notef("the sandbox's terminal cannot be opened again: %v", err)
		}
	}
}

func (r *Run) adoptTerminal(box *sandbox.Sandbox, spec *v1.Terminal) error {
	master, device, err := box.Terminal()
	if err == nil {
		r.terminal, err = terminal.Adopt(spec, r.launch.GetTerminalSocketPath(), master, device)
	}
	return err
}

// Reclaim makes an adopted sandbox one that can be served and saved again, and leaves it frozen.
func (r *Run) Reclaim(ctx context.Context) error {
	box, ok := r.instance.(*sandbox.Sandbox)
	switch {
	case !ok:
		return errors.ErrUnsupported
	case r.HasExited():
		return errors.New("it has exited")
	case r.Severed() != "":
		return errors.New("it has lost " + r.Severed())
	}
	spec, given := r.sandboxSurroundings(), r.order.Spec.GetSandbox()
	spec.Root, spec.RootIsImage, spec.Mounts = given.GetRootDirectory(), given.GetImage() != "", r.sandboxMounts()
	return box.Reclaim(ctx, spec)
}

// MovedDatabase names an SQLite database that a restored sandbox can no longer write safely, or is empty.
func (r *Run) MovedDatabase() string {
	if box, ok := r.instance.(*sandbox.Sandbox); ok {
		return box.MovedDatabase()
	}
	return ""
}

// Sandboxed reports whether the program runs in a sandbox, and so has memory that can be saved.
func (r *Run) Sandboxed() bool { return r.inSandbox }

// Checkpoint saves a sandbox's memory into an empty directory and calls finish, after which the run must be
// stopped. After an error it is frozen, unless it has exited.
func (r *Run) Checkpoint(ctx context.Context, dir string, finish func() error) error {
	if box, ok := r.instance.(*sandbox.Sandbox); ok {
		return box.Checkpoint(ctx, dir, finish)
	}
	return errors.ErrUnsupported
}

// CheckpointAside saves a frozen sandbox's memory into an empty directory, and calls finish before
// the program can have moved. It leaves the sandbox frozen, unless that has exited.
func (r *Run) CheckpointAside(ctx context.Context, dir string, finish func() error) error {
	if box, ok := r.instance.(*sandbox.Sandbox); ok {
		return box.CheckpointAside(ctx, dir, finish)
	}
	return errors.ErrUnsupported
}

// Dial connects to an address as the program has it. For a sandbox that is its own port,
// whatever the host: neither a spec nor a redirect can aim the worker at anything else.
func (r *Run) Dial(ctx context.Context, network, address string) (net.Conn, error) {
	box, ok := r.instance.(*sandbox.Sandbox)
	if !ok {
		return new(net.Dialer).DialContext(ctx, network, address)
	}
	_, text, _ := net.SplitHostPort(address) // then it has no port
	port, err := strconv.ParseUint(text, 10, 16)
	if err != nil {
		return nil, fmt.Errorf("%q has no port number", address)
	}
	return box.Dial(ctx, uint16(port))
}

// DiskLimit is what the program may keep in its data directory, or 0 for no limit.
func (r *Run) DiskLimit() int64 {
	if !r.inSandbox {
		return 0
	}
	limit, _ := quantity.Bytes(cmp.Or(r.order.Limits, r.order.Spec.GetSandbox().GetLimits()).GetDisk()) // it was checked at the create
	return limit
}

//go:build linux

package sandbox

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path/filepath"

	specs "github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"github.com/roost/roost/proto/sys/disk"
	"github.com/roost/roost/workers/runtime/network"
	"github.com/roost/roost/workers/runtime/process"
)

// Adopt returns the sandbox whose runsc an earlier worker started. It may have exited already. An error says that its
// network cannot be reached; the sandbox is returned even then, and must be stopped. Of the spec it needs Folder,
// DataDir, Limits, Outbound, SelfAPI and Published. The runtime may be nil.
func (r *Runtime) Adopt(spec Spec, runsc *process.Process) (s *Sandbox, unreachable error) {
	s = &Sandbox{runtime: r, folder: spec.Folder, limits: limitsOf(spec.Limits), runsc: runsc, stopped: make(chan struct{})}
	s.record, _ = readJSON[record](filepath.Join(spec.Folder, recordFile)) // without one the sandbox has been removed
	config, _ := readJSON[specs.Spec](filepath.Join(spec.Folder, configFile))
	s.process = config.Process
	if s.record.ID == "" {
		return s, nil
	}
	s.oom, _ = s.record.Group.WatchMemory() // it fails if the group is gone
	if s.hasExited() {
		return s, nil
	}
	if r == nil {
		return s, errors.New("the worker can no longer run sandboxes")
	}
	// Under systemd before 254, the sandboxes of a dead worker have been frozen and have lost their limits.
	if s.record.Group.LostLimits() {
		s.enforceLimits()
	}
	// An actor's sandbox may have been frozen on purpose, so it is left to Reclaim, unless its start has yet to
	// finish.
	if status := s.status(); spec.DataDir == "" || status != specs.StateRunning && status != statePaused {
		_ = s.record.Group.Thaw() // it fails if the sandbox has just ended
	}
	found, err := network.Find(runsc.Pid())
	if err != nil {
		return s, err
	}
	s.network = found
	return s, s.connect(spec)
}

// Reclaim makes an adopted sandbox one that can be saved again, and leaves it frozen. The earlier worker may have died
// at any step of a restore or a checkpoint. Beyond what Adopt needs of the spec, this needs its root and Mounts.
func (s *Sandbox) Reclaim(ctx context.Context, spec Spec) (err error) {
	if s.layout, err = s.runtime.layoutOf(spec); err != nil {
		return err
	}
	if s.needs, err = readNeeds(s.folder); err != nil {
		// Nothing says how it was booted, so its inode numbers count as the host's.
		s.needs = s.runtime.needs()
		s.needs.VirtualInodes = false
	}
	if err := s.awaitRunning(ctx); err != nil {
		return err
	}
	if s.status() == statePaused {
		err = s.record.Group.Thaw()
		s.resumeFrozen()
	} else {
		err = s.Freeze()
		s.enforceLimits()
	}
	if err != nil || s.hasExited() {
		return cmp.Or(err, errors.New("it has exited"))
	}
	if spec.DataDir != "" && s.limits.disk > 0 {
		go s.watchDisk(spec.DataDir, min(max(disk.Usage(spec.DataDir), s.limits.disk), 2*s.limits.disk))
	}
	return nil
}

// Terminal takes both sides of an adopted sandbox's terminal from runsc.
func (s *Sandbox) Terminal() (master, device *os.File, _ error) {
	const masterFD = 3 // see process.Spec.Held
	runsc, err := unix.PidfdOpen(s.Pid(), 0)
	if err != nil {
		return nil, nil, err
	}
	defer func() { _ = unix.Close(runsc) }() // nothing was written to it
	fd, err := unix.PidfdGetfd(runsc, masterFD, 0)
	if err != nil {
		return nil, nil, err
	}
	master = os.NewFile(uintptr(fd), "/dev/ptmx")
	// This fails for any file but a terminal's master.
	peer, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(fd), unix.TIOCGPTPEER, unix.O_RDWR|unix.O_NOCTTY|unix.O_CLOEXEC)
	if errno != 0 {
		return nil, nil, errors.Join(errno, master.Close())
	}
	return master, os.NewFile(peer, "/dev/pts"), nil
}

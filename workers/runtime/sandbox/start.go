//go:build linux

package sandbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	specs "github.com/opencontainers/runtime-spec/specs-go"

	"github.com/roost/roost/workers/runtime/network"
	"github.com/roost/roost/workers/runtime/process"
)

const runscLog = "runsc.log"

// Start returns once the program runs, or has run. After an error nothing is left of it.
func (r *Runtime) Start(ctx context.Context, spec Spec) (*Sandbox, error) {
	s := r.newSandbox(newID(), spec.Folder, spec)
	if err := s.start(ctx, spec); err != nil {
		return nil, errors.Join(err, s.destroy())
	}
	r.replenish(spec)
	return s, nil
}

func (r *Runtime) newSandbox(id, folder string, spec Spec) *Sandbox {
	return &Sandbox{
		runtime: r, folder: folder, record: record{id, r.cgroups.Child(id)}, limits: limitsOf(spec.Limits),
		needs: r.needs(), stopped: make(chan struct{}),
	}
}

// needs is what a checkpoint of a newly booted sandbox needs.
func (r *Runtime) needs() needs {
	return needs{RunscBuild: r.platform.GetRunscBuild(), CPUFeatures: r.platform.GetCpuFeatures(), VirtualInodes: true}
}

func (s *Sandbox) start(ctx context.Context, spec Spec) error {
	allowance, err := s.diskAllowance(spec.DataDir)
	err = cmp.Or(s.plan(spec), err)
	if err != nil {
		return err
	}
	if err := s.needs.write(s.folder); err != nil {
		return err
	}
	if spec.Warm != nil {
		err = spec.Warm.handOver(s, spec)
	} else {
		err = s.boot(spec)
	}
	if err != nil {
		return err
	}
	if err := s.awaitRunning(ctx); err != nil {
		return err
	}
	if allowance > 0 {
		go s.watchDisk(spec.DataDir, allowance)
	}
	// The limit on CPU comes last, so that a small one does not slow gVisor's own start.
	if s.limits.milliCPU > 0 {
		s.enforceLimits()
	}
	return nil
}

// plan works out what the sandbox sees and runs, and makes nothing yet.
func (s *Sandbox) plan(spec Spec) (err error) {
	if err := cmp.Or(s.runtime.checkUnchanged(), EndLeftovers(s.folder)); err != nil {
		return err
	}
	if s.layout, err = s.runtime.layoutOf(spec); err != nil {
		return err
	}
	if s.process, err = processOf(spec, s.layout.root, s.limits); err != nil {
		return err
	}
	if spec.Memory != "" {
		s.needs, err = s.runtime.checkRestorable(spec.Memory, s.layout)
	}
	return err
}

// boot returns once runsc has been started.
func (s *Sandbox) boot(spec Spec) (err error) {
	if s.network, err = network.New(network.PolicyOf(spec.Outbound).Open()); err != nil {
		return err
	}
	if err := s.makeCgroup(); err != nil {
		return err
	}
	// A warm sandbox is connected later, by the start that takes it over.
	if s.hooks == nil {
		if err := s.connect(spec); err != nil {
			return err
		}
	}
	return s.launch(spec)
}

func (s *Sandbox) makeCgroup() (err error) {
	group := s.record.Group
	if err := s.record.write(s.folder); err != nil {
		return err
	}
	if err := group.Make(); err != nil {
		return err
	}
	// The limit on CPU is set after the boot. Setting it to none here finds out, before the program has run, whether it can be set.
	if err := s.setLimits(0); err != nil {
		return fmt.Errorf("its limits cannot be set: %w", err)
	}
	s.oom, err = group.WatchMemory()
	return err
}

// connect sets up outbound access, the self API and the published ports.
func (s *Sandbox) connect(spec Spec) (err error) {
	switch policy := network.PolicyOf(spec.Outbound); {
	case !policy.Open():
	case spec.OnOutbound != nil:
		err = s.network.RefuseOutbound(spec.OnOutbound)
	default:
		err = s.network.AllowOutbound(policy, s.runtime.settings.NameServers)
	}
	if spec.SelfAPI != nil {
		err = errors.Join(err, s.network.ServeSelfAPI(spec.SelfAPI))
	}
	for address, port := range spec.Published {
		err = errors.Join(err, s.network.Publish(address, port))
	}
	return err
}

func (s *Sandbox) launch(spec Spec) error {
	log := filepath.Join(s.folder, runscLog)
	if err := errors.Join(s.writeBundle(), os.RemoveAll(log), os.Mkdir(s.record.stateDir(), 0o700)); err != nil {
		return err
	}
	args := []string{"run"}
	if spec.Memory != "" {
		// runsc would refuse a spec that differs from the checkpoint's. The template cannot change, but the
		// arguments of a clone may hold another actor's name.
		args = []string{"--restore-spec-validation=ignore", "restore", "--image-path", spec.Memory}
	}
	global := []string{s.limits.overlayFlag(), "--log", log, "--log-format=json"}
	args = s.flags(slices.Concat(global, args, []string{"--bundle", s.folder, s.record.ID})...)
	return s.network.InGateway(func() error {
		if err := s.layout.stage(s.record.scratchDir()); err != nil {
			return fmt.Errorf("its root cannot be set up: %w", err)
		}
		adjust, done, err := s.record.Group.Enter()
		if err != nil {
			return err
		}
		defer done()
		s.runsc, err = process.Start(process.Spec{
			Path: s.runtime.runsc, Args: args, Env: environment(), Dir: "/", Record: spec.Record, Adjust: adjust,
			Files: spec.Files, Terminal: spec.Terminal, Held: spec.TerminalMaster,
		})
		return err
	})
}

// awaitRunning polls runsc's state file, since asking runsc would start a process each time. It polls at a hundredth
// of the time so far, so that a quick start is noticed quickly.
func (s *Sandbox) awaitRunning(ctx context.Context) error {
	for began := time.Now(); ; {
		select {
		case <-s.runsc.Exited():
			return s.startFailure()
		case <-ctx.Done():
			return fmt.Errorf("gVisor had not started it after %s", time.Since(began).Round(time.Millisecond))
		case <-time.After(min(max(time.Since(began)/100, time.Millisecond), 50*time.Millisecond)):
		}
		if status := s.status(); status == specs.StateRunning || status == statePaused {
			return nil
		}
	}
}

// startFailure says why runsc exited during a start. It is nil if that was only because the program had ended.
func (s *Sandbox) startFailure() error {
	s.noteOutOfMemory()
	if s.exceeded.Load() != nil {
		return errors.New("it " + s.Exit().String())
	}
	log, _ := os.ReadFile(filepath.Join(s.folder, runscLog)) // runsc makes the file only if it has something to log
	return firstLoggedError(log, s.process)
}

//go:build linux

package sandbox

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	specs "github.com/opencontainers/runtime-spec/specs-go"

	"github.com/roost/roost/workers/runtime/network"
	"github.com/roost/roost/workers/runtime/process"
)

const errorLog = "runsc.log"

// Start returns once the program runs, or has run. After an error nothing is left of it.
func (r *Runtime) Start(ctx context.Context, spec Spec) (*Sandbox, error) {
	s := r.newSandbox(newID(), spec.Folder, spec)
	if err := s.start(ctx, spec); err != nil {
		return nil, errors.Join(err, s.destroy())
	}
	r.restock(spec)
	return s, nil
}

func (r *Runtime) newSandbox(id, folder string, spec Spec) *Sandbox {
	return &Sandbox{
		runtime: r, folder: folder, record: record{id, r.home.Child(id)}, limits: limitsOf(spec.Limits),
		needs: r.needs(), ended: make(chan struct{}),
	}
}

// needs is what a checkpoint of a newly booted sandbox needs.
func (r *Runtime) needs() needs {
	return needs{RunscBuild: r.platform.GetRunscBuild(), CPUFeatures: r.platform.GetCpuFeatures(), VirtualInodes: true}
}

func (s *Sandbox) start(ctx context.Context, spec Spec) error {
	allowance, err := s.diskAllowance(spec.DataDir)
	if err = cmp.Or(s.plan(spec), err); err != nil {
		return err
	}
	if err := s.needs.write(s.folder); err != nil {
		return err
	}
	if spec.Warm != nil {
		err = spec.Warm.handTo(s, spec)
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
	// Only now, so that a small share of the CPU does not slow gVisor's own start.
	if s.limits.milliCPU > 0 {
		s.enforceLimits()
	}
	return nil
}

// plan settles what the sandbox sees and runs, and makes nothing yet.
func (s *Sandbox) plan(spec Spec) (err error) {
	if err := cmp.Or(s.runtime.checkUnchanged(), EndLeftovers(s.folder)); err != nil {
		return err
	}
	if s.view, err = s.runtime.viewOf(spec); err != nil {
		return err
	}
	if s.process, err = processOf(spec, s.view.root, s.limits); err != nil {
		return err
	}
	if spec.Memory != "" {
		s.needs, err = s.runtime.admit(spec.Memory, s.view)
	}
	return err
}

// boot returns once runsc has been started.
func (s *Sandbox) boot(spec Spec) (err error) {
	if s.network, err = network.New(network.PolicyOf(spec.Outbound).Open()); err != nil {
		return err
	}
	if err := s.confine(); err != nil {
		return err
	}
	// A spare is connected once it is known whose it is.
	if s.hooks == nil {
		if err := s.connect(spec); err != nil {
			return err
		}
	}
	return s.launch(spec)
}

func (s *Sandbox) confine() (err error) {
	group := s.record.Group
	if err := s.record.write(s.folder); err != nil {
		return err
	}
	if err := group.Make(); err != nil {
		return err
	}
	// The limit of CPU comes after the boot. Writing none shows, before the program has run, that it can be set.
	if err := s.setLimits(0); err != nil {
		return fmt.Errorf("its limits cannot be set: %w", err)
	}
	s.oom, err = group.WatchMemory()
	return err
}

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
	log := filepath.Join(s.folder, errorLog)
	if err := errors.Join(s.writeBundle(), os.RemoveAll(log), os.Mkdir(s.record.stateDir(), 0o700)); err != nil {
		return err
	}
	args := []string{"run"}
	if spec.Memory != "" {
		// Its template cannot change, but the arguments of a clone may have another name in them.
		args = []string{"--restore-spec-validation=ignore", "restore", "--image-path", spec.Memory}
	}
	args = s.flags(slices.Concat([]string{s.limits.overlayFlag(), "--log", log, "--log-format=json"}, args, []string{"--bundle", s.folder, s.record.ID})...)
	return s.network.InGateway(func() error {
		if err := s.view.stage(s.record.scratchDir()); err != nil {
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

// awaitRunning reads runsc's own file, since asking it would take a process each time.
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

// statePaused is gVisor's own status for a sandbox that is being checkpointed.
const statePaused specs.ContainerState = "paused"

// status is empty until runsc has written one.
func (s *Sandbox) status() specs.ContainerState {
	var state struct {
		Status specs.ContainerState `json:"status"`
	}
	text, err := os.ReadFile(filepath.Join(s.record.stateDir(), s.record.ID+"_sandbox:"+s.record.ID+".state"))
	if err != nil || json.Unmarshal(text, &state) != nil {
		return ""
	}
	return state.Status
}

// startFailure is nil if runsc has exited because the program has.
func (s *Sandbox) startFailure() error {
	if s.noteExcess(); s.over.Load() != nil {
		return errors.New("it " + s.Exit().String())
	}
	text, _ := os.ReadFile(filepath.Join(s.folder, errorLog)) // then it logged no error
	for entries := json.NewDecoder(bytes.NewReader(text)); entries.More(); {
		var entry struct{ Level, Msg string }
		if entries.Decode(&entry) != nil {
			return fmt.Errorf("gVisor failed: %.1024s", text)
		}
		if entry.Level != "error" {
			continue
		}
		if strings.Contains(entry.Msg, "error finding executable") || strings.Contains(entry.Msg, "failed to load") {
			cause := entry.Msg[strings.LastIndex(entry.Msg, ": ")+len(": "):]
			return fmt.Errorf("%q cannot be run in the sandbox (%s); that has only its image, its root directory or the worker's system directories, and its mounts", s.process.Args[0], cause)
		}
		if strings.Contains(entry.Msg, "read-only file system") {
			return errors.New("a mount that lies inside another, or inside the worker's system directories, needs a path that exists there")
		}
		return errors.New("gVisor failed: " + entry.Msg)
	}
	return nil
}

//go:build linux

package sandbox

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/workers/runtime/cgroup"
	"github.com/roost/roost/workers/runtime/network"
)

// Runtime starts the sandboxes of one worker.
type Runtime struct {
	settings Settings
	runsc    string
	// installed is the runsc file as it was when the platform was detected.
	installed os.FileInfo
	platform  *v1.SandboxPlatform
	// cgroups is where each sandbox gets its control group.
	cgroups   cgroup.Parent
	checksums sync.Map // fileVersion to uint32
	pool      warmPool
}

func newRuntime(settings Settings) *Runtime {
	r := &Runtime{settings: settings}
	r.pool.ctx, r.pool.cancel = context.WithCancel(context.Background())
	return r
}

// Detect returns a runtime, which the caller must close, or says what the machine lacks.
func Detect(settings Settings) (*Runtime, error) {
	r := newRuntime(settings)
	for _, check := range r.checks() {
		if finding := check(); finding.Err != nil {
			r.Close()
			return nil, fmt.Errorf("%s: %w", finding.Need, finding.Err)
		}
	}
	return r, nil
}

// Examine is Detect with a finding for every check, failed or not. The runtime, which the caller must close, is nil if
// any failed.
func Examine(settings Settings) (r *Runtime, findings []Finding) {
	r = newRuntime(settings)
	for _, check := range r.checks() {
		findings = append(findings, check())
	}
	if slices.ContainsFunc(findings, func(f Finding) bool { return f.Err != nil }) {
		r.Close()
		return nil, findings
	}
	return r, findings
}

// Close ends the warm sandboxes. It gives up the control group, unless a sandbox is left.
func (r *Runtime) Close() {
	r.pool.close()
	r.cgroups.Close()
}

// Platform is what a checkpoint of a newly started sandbox needs.
func (r *Runtime) Platform() *v1.SandboxPlatform { return r.platform }

func (r *Runtime) checks() []func() Finding {
	check := func(need, advice string, look func() (string, error)) func() Finding {
		return func() Finding {
			found, err := look()
			return Finding{Need: need, Found: found, Err: err, Advice: advice}
		}
	}
	return []func() Finding{
		check("runsc", "Install a release of gVisor from December 2026 or later (https://gvisor.dev/docs/user_guide/install/), "+
			"and put it on PATH or name it with --runsc.", r.findRunsc),
		check("root", "Run the worker as root. The server need not be.", func() (string, error) {
			if os.Geteuid() != 0 {
				return "", fmt.Errorf("this is user %d", os.Geteuid())
			}
			return "this is root", nil
		}),
		check("control groups", "Use Linux 5.10 or later with cgroup2 mounted, alone or beside version 1. "+
			"Under systemd, give the unit Delegate=yes. "+
			"A container must be privileged, and have the cpu, memory and pids controllers.", r.findCgroups),
		check("network namespaces", "The kernel needs network namespaces and the module veth, "+
			"and the worker CAP_SYS_ADMIN and CAP_NET_ADMIN.", func() (string, error) {
			trial, err := network.New(false)
			if err != nil {
				return "", err
			}
			trial.Close()
			return "made and removed a pair", nil
		}),
	}
}

func (r *Runtime) findRunsc() (found string, err error) {
	if r.runsc, err = exec.LookPath(r.settings.Runsc); err != nil {
		return "", fmt.Errorf("%q is not found, or cannot be run", r.settings.Runsc)
	}
	if r.runsc, err = filepath.EvalSymlinks(r.runsc); err != nil {
		return "", err
	}
	if r.runsc, err = filepath.Abs(r.runsc); err != nil {
		return "", err
	}
	if r.installed, err = os.Stat(r.runsc); err != nil {
		return "", err
	}
	listed, err := r.call(slices.Concat(fixedFlags, []string{"cpu-features"})...)
	if err != nil {
		return "", fmt.Errorf("%s is too old, or is not gVisor's: %.200s", r.runsc, err.Error())
	}
	features := strings.Split(listed, ",")
	slices.Sort(features)
	build, err := digestOf(r.runsc, filepath.Join(filepath.Dir(r.runsc), "gvisor-bin", "gvisor_sentry"))
	r.platform = &v1.SandboxPlatform{RunscBuild: build, CpuFeatures: strings.Join(features, ",")}
	return fmt.Sprintf("%s, build %.19s, %d CPU features", r.runsc, build, len(features)), err
}

// digestOf identifies a build by its files, since a build from source does not know its own version.
func digestOf(paths ...string) (string, error) {
	sum := sha256.New()
	for _, path := range paths {
		file, err := os.Open(path)
		if err != nil {
			return "", fmt.Errorf("a part of gVisor is missing: %w", err)
		}
		_, err = io.Copy(sum, file)
		if errors.Join(err, file.Close()) != nil {
			return "", fmt.Errorf("%s cannot be read", path)
		}
	}
	return fmt.Sprintf("sha256:%x", sum.Sum(nil)), nil
}

func (r *Runtime) findCgroups() (_ string, err error) {
	if os.Geteuid() != 0 {
		return "", errors.New("only root can try them")
	}
	if r.cgroups, err = cgroup.FindParent(); err != nil {
		return "", err
	}
	trial := r.cgroups.Child(newID())
	if err := trial.Make(); err != nil {
		return "", errors.Join(err, trial.Remove())
	}
	if err := errors.Join(trial.LimitCPU(0), trial.LimitMemory(gvisorMemory), trial.LimitTasks(1), trial.Remove()); err != nil {
		return "", err
	}
	switch {
	case r.cgroups.Scope:
		return "version 2, in a new scope under " + filepath.Dir(r.cgroups.Unified) + ", since this unit has no Delegate=", nil
	case len(r.cgroups.Legacy) > 0:
		return "version 2, with limits from version 1", nil
	}
	return "version 2, under " + r.cgroups.Unified, nil
}

func newID() string { return cgroup.Prefix + strings.ToLower(rand.Text()[:16]) }

// checkUnchanged refuses a runsc that was replaced, whose checkpoints would be labelled with the build of the old one.
func (r *Runtime) checkUnchanged() error {
	if now, err := os.Stat(r.runsc); err != nil || !os.SameFile(now, r.installed) || !now.ModTime().Equal(r.installed.ModTime()) {
		return fmt.Errorf("%s has changed since the worker started; restart the worker", r.runsc)
	}
	return nil
}

// Package doctor tries out what a worker needs of its machine. It runs where a worker would.
package doctor

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"time"

	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/sys/disk"
	"github.com/roost/roost/workers/runtime/process"
	"github.com/roost/roost/workers/runtime/sandbox"
)

// trialTimeout is for each program on its own, so that a slow machine is not reported as one that lacks something.
const trialTimeout = 2 * time.Minute

// Examine tries what a worker does on this machine, and leaves no sandbox or file behind.
func Examine(ctx context.Context, runsc string) (checkup *v1.Checkup, err error) {
	scratch, err := os.MkdirTemp("", "roost-doctor")
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, disk.RemoveAll(scratch)) }()
	null, err := os.OpenFile(os.DevNull, os.O_RDWR, 0)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, null.Close()) }()

	t := trial{sandbox.Spec{
		Folder: scratch, Record: filepath.Join(scratch, "process"), Files: [3]*os.File{null, null, null},
		Args: []string{"sleep", "600"}, Env: []string{"PATH=" + sandbox.DefaultPath}, Dir: "/",
	}}
	runtime, needs := sandbox.Examine(sandbox.Settings{Runsc: runsc})
	findings := append([]sandbox.Finding{{
		Need: "PROCESS", Found: "started and stopped a program", Err: t.process(ctx),
		Advice: "A worker needs /proc, and this check needs sleep on PATH.",
	}}, needs...)
	if runtime != nil {
		defer runtime.Close()
		findings = append(findings, sandbox.Finding{
			Need: "SANDBOX", Found: "started, saved and restored one, with limits", Err: t.restore(ctx, runtime),
			Advice: "Try a newer gVisor, and see that nothing such as seccomp confines the worker.",
		}, sandbox.Finding{
			Need: "outbound access", Found: "set it up for a sandbox", Err: t.outbound(ctx, runtime),
			Advice: "The kernel needs the modules nf_tables, nft_chain_nat and nft_redir.",
		})
	}
	checkup = &v1.Checkup{}
	for _, finding := range findings {
		shown := &v1.Checkup_Finding{Name: finding.Need, Ok: true, Found: finding.Found}
		if finding.Err != nil {
			shown.Ok, shown.Found, shown.Advice = false, finding.Err.Error(), finding.Advice
		}
		checkup.Findings = append(checkup.Findings, shown)
	}
	return checkup, nil
}

// trial is a program that only waits.
type trial struct{ sandbox.Spec }

func (t trial) process(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, trialTimeout)
	defer cancel()
	started, err := process.Start(process.Spec{Path: t.Args[0], Args: t.Args[1:], Dir: t.Dir, Files: t.Files, Record: t.Record})
	if err == nil {
		_, err = started.Stop(ctx, process.Stop{})
	}
	return err
}

func (t trial) restore(ctx context.Context, runtime *sandbox.Runtime) error {
	memory := filepath.Join(t.Folder, "memory")
	t.Limits = &v1.Limits{Cpu: "1", Memory: "256Mi", Disk: "1Mi"}
	err := t.run(ctx, runtime, func(ctx context.Context, box *sandbox.Sandbox) error {
		return errors.Join(os.Mkdir(memory, 0o700), box.Checkpoint(ctx, memory, func() error { return nil }))
	})
	if err != nil {
		return err
	}
	t.Memory = memory
	return t.run(ctx, runtime, func(_ context.Context, box *sandbox.Sandbox) error { return box.Freeze() })
}

func (t trial) outbound(ctx context.Context, runtime *sandbox.Runtime) error {
	t.Outbound = &v1.Outbound{Internet: true}
	return t.run(ctx, runtime, func(context.Context, *sandbox.Sandbox) error { return nil })
}

func (t trial) run(ctx context.Context, runtime *sandbox.Runtime, use func(context.Context, *sandbox.Sandbox) error) error {
	ctx, cancel := context.WithTimeout(ctx, trialTimeout)
	defer cancel()
	box, err := runtime.Start(ctx, t.Spec)
	if err != nil {
		return err
	}
	select {
	case <-box.Exited():
		err = errors.New("the program in it " + box.Exit().String())
	default:
		err = use(ctx, box)
	}
	_, stopErr := box.Stop(ctx, process.Stop{})
	return errors.Join(err, stopErr)
}

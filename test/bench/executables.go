package main

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"time"

	"github.com/prometheus/procfs"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/roost/roost/commands/client"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/test/internal/harness"
)

var (
	sleeper = &v1.ExecutableSpec{ExecutablePath: "sleep", Args: []string{"3600"}}
	// greeter has printed, so that the worker has had to read from it.
	greeter = &v1.ExecutableSpec{ExecutablePath: "sh", Args: []string{"-c", "echo out; echo err >&2; exec sleep 3600"}}
)

func run(ctx context.Context, c *client.Client, name string, spec *v1.ExecutableSpec) error {
	reply, err := c.CreateExecutable(ctx, "default", &v1.CreateExecutableRequest{Metadata: &v1.Metadata{Name: name}, Spec: spec, Wait: durationpb.New(harness.Timeout)})
	if status := reply.GetExecutable().GetStatus(); err == nil && status.GetState() != v1.Executable_RUNNING {
		err = fmt.Errorf("%s is %s: %s", name, status.GetState(), status.GetMessage())
	}
	return err
}

func (o options) benchStarts(ctx context.Context, _ *harness.Server, c *client.Client) error {
	var creates, forks, stops latencies
	for i := range o.wakes {
		name := fmt.Sprint("r", i)
		bare := exec.CommandContext(ctx, sleeper.GetExecutablePath(), sleeper.GetArgs()...)
		err := errors.Join(
			creates.time(func() error { return run(ctx, c, name, sleeper) }),
			stops.time(func() error {
				_, err := c.StopExecutable(ctx, "default", &v1.StopExecutableRequest{Name: name, Wait: durationpb.New(harness.Timeout)})
				return err
			}),
			forks.time(bare.Start))
		if bare.Process != nil {
			_, _ = bare.Process.Kill(), bare.Wait() // which reports the kill
		}
		if err != nil {
			return err
		}
	}
	printHeading(fmt.Sprintf("An executable that sleeps, %d times each", o.wakes))
	printComparison("create to RUNNING", creates, "bare fork and exec", forks)
	stops.print("stop to TERMINATED")
	return nil
}

// usage is the server's, which holds the worker.
type usage struct {
	residentKiB, threads int
	// idleCPU is a share of one core.
	idleCPU float64
}

func (o options) benchFootprint(ctx context.Context, server *harness.Server, c *client.Client) error {
	before, err := o.measure(server)
	began := time.Now()
	for i := 0; i < o.programs && err == nil; i++ {
		err = run(ctx, c, fmt.Sprint("r", i), greeter)
	}
	if err != nil {
		return err
	}
	starting := time.Since(began)
	after, err := o.measure(server)
	if err != nil {
		return err
	}
	began = time.Now()
	if err := server.Stop(); err != nil {
		return err
	}
	fmt.Printf("\nThe whole server, idle for %s\n%-20s %12s %8s %12s\n", 2*o.idle, "", "resident KiB", "threads", "% of a core")
	for i, u := range []usage{before, after} {
		fmt.Printf("%-20s %12d %8d %12.2f\n", fmt.Sprint(i*o.programs, " programs"), u.residentKiB, u.threads, 100*u.idleCPU)
	}
	fmt.Printf("%-20s %12.1f\n", "each", float64(after.residentKiB-before.residentKiB)/float64(o.programs))
	fmt.Printf("They started one by one in %.1f s, and a shutdown stopped them in %.1f s.\n", starting.Seconds(), time.Since(began).Seconds())
	return nil
}

// measure lets the server come to rest, and then watches it for as long again.
func (o options) measure(server *harness.Server) (usage, error) {
	proc, err := procfs.NewProc(server.Pid())
	if err != nil {
		return usage{}, err
	}
	time.Sleep(o.idle)
	first, firstErr := proc.Stat()
	time.Sleep(o.idle)
	last, err := proc.Stat()
	return usage{last.ResidentMemory() >> 10, last.NumThreads, (last.CPUTime() - first.CPUTime()) / o.idle.Seconds()}, errors.Join(firstErr, err)
}

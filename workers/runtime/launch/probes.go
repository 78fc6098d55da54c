package launch

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/workers/runtime/probe"
	"github.com/roost/roost/workers/runtime/process"
)

// probeFolderPrefix begins the name of the folder that a probe's program has inside that of its run.
const probeFolderPrefix = "probe-"

func (r *Run) hasProbePrograms() bool {
	return slices.ContainsFunc(r.input.Spec.GetHealthProbes(), func(probe *v1.HealthProbe) bool { return probe.GetExecutableProbe() != nil })
}

// Check runs the program of one of the run's probes, and returns the outcome with its reason.
func (r *Run) Check(ctx context.Context, index int, spec *v1.ExecutableSpec) (v1.ProbeResult_Outcome, string) {
	if r.resolved == nil {
		return v1.ProbeResult_UNKNOWN, "the worker has restarted, and has no record of the program's environment"
	}
	folder := r.file(probeFolderPrefix + strconv.Itoa(index))
	defer func() { _ = os.RemoveAll(folder) }() // what stays is removed with the run's folder
	check := &Run{launcher: r.launcher, parent: r, ports: r.ports, isolation: r.isolation, input: Input{
		Spec: spec, Metadata: r.input.Metadata, Replica: r.input.Replica, Peer: r.input.Peer,
		Folder: folder, Logs: r.launcher.Logs(folder), Home: r.resolved.dir,
	}}
	var err error
	if check.resolved, err = check.resolve(); err != nil {
		return v1.ProbeResult_UNKNOWN, err.Error()
	}
	if r.can.prober != nil {
		return check.probeInside(ctx, r.can.prober)
	}
	return check.probeBeside(ctx)
}

// probeBeside starts a probe's program as a run of its own.
func (r *Run) probeBeside(ctx context.Context) (v1.ProbeResult_Outcome, string) {
	if err := r.Start(ctx); err != nil {
		return v1.ProbeResult_FAILURE, "the probe did not start: " + err.Error()
	}
	select {
	case <-r.Exited():
	case <-ctx.Done():
	}
	if _, err := r.Stop(ctx, process.Stop{}); err != nil {
		return v1.ProbeResult_UNKNOWN, "the probe could not be ended: " + err.Error()
	}
	if exit := r.Exit(); exit.Code == nil || *exit.Code != 0 {
		return v1.ProbeResult_FAILURE, strings.TrimSuffix("the probe "+exit.String()+": "+r.Tail(probe.MaxQuoted), ": ")
	}
	return v1.ProbeResult_SUCCESS, ""
}

// probeInside has the probed instance run a probe's program.
func (r *Run) probeInside(ctx context.Context, probed prober) (v1.ProbeResult_Outcome, string) {
	code, output, err := probed.runProbe(ctx, r, probe.MaxQuoted)
	switch {
	case err != nil:
		return v1.ProbeResult_FAILURE, "the probe did not run: " + err.Error()
	case code != 0:
		return v1.ProbeResult_FAILURE, strings.TrimSuffix(fmt.Sprintf("the probe exited with code %d: %s", code, r.Redact(output)), ": ")
	}
	return v1.ProbeResult_SUCCESS, ""
}

// endProbes kills the programs of probes that an earlier worker has left in a run's folder.
func endProbes(folder string) (err error) {
	entries, _ := os.ReadDir(folder) // a missing folder holds none
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), probeFolderPrefix) {
			err = errors.Join(err, process.EndLeftovers(filepath.Join(folder, entry.Name(), processFile)))
		}
	}
	return err
}

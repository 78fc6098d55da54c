package launch

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/workers/runtime/probe"
	"github.com/roost/roost/workers/runtime/process"
	"github.com/roost/roost/workers/runtime/sandbox"
)

const probeFolderPrefix = "probe-"

func (r *Run) hasProbePrograms() bool {
	return slices.ContainsFunc(r.order.Spec.GetHealthProbes(), func(probe *v1.HealthProbe) bool { return probe.GetExecutableProbe() != nil })
}

// saveSettled keeps what probes inherit, since by a worker's restart its sources may
// have changed. The file is the directory and then each variable, with a NUL after each.
func (r *Run) saveSettled() error {
	if !r.hasProbePrograms() {
		return nil
	}
	text := r.settled.dir + "\x00"
	for name, held := range r.settled.env {
		text += name + "=" + held.value + "\x00"
	}
	return os.WriteFile(filepath.Join(r.order.Folder, settledFile), []byte(text), 0o600)
}

func (r *Run) loadSettled() {
	text, err := os.ReadFile(filepath.Join(r.order.Folder, settledFile))
	if err != nil {
		return
	}
	entries := strings.Split(strings.TrimSuffix(string(text), "\x00"), "\x00")
	r.settled = &settled{dir: entries[0], env: map[string]variable{}}
	for _, entry := range entries[1:] {
		name, value, _ := strings.Cut(entry, "=")
		r.settled.env[name] = variable{value: value}
	}
}

// Check runs the program of one of the run's probes.
func (r *Run) Check(ctx context.Context, index int, spec *v1.ExecutableSpec) (v1.ProbeResult_Outcome, string) {
	if r.settled == nil {
		return v1.ProbeResult_UNKNOWN, "the worker has restarted, and has no record of the program's environment"
	}
	folder := filepath.Join(r.order.Folder, probeFolderPrefix+strconv.Itoa(index))
	defer func() { _ = os.RemoveAll(folder) }() // or else with the run
	check := &Run{launcher: r.launcher, parent: r, ports: r.ports, inSandbox: r.inSandbox, order: Order{
		Spec: spec, Metadata: r.order.Metadata, Replica: r.order.Replica, Peer: r.order.Peer,
		Folder: folder, Logs: r.launcher.Logs(folder), Home: r.settled.dir,
	}}
	var err error
	if check.settled, err = check.settle(); err != nil {
		return v1.ProbeResult_UNKNOWN, err.Error()
	}
	if box, ok := r.instance.(*sandbox.Sandbox); ok {
		return check.checkInside(ctx, box, probe.MaxQuoted)
	}
	if err := check.Start(ctx); err != nil {
		return v1.ProbeResult_FAILURE, "the probe did not start: " + err.Error()
	}
	select {
	case <-check.Exited():
	case <-ctx.Done():
	}
	if _, err := check.Stop(ctx, process.Stop{}); err != nil {
		return v1.ProbeResult_UNKNOWN, "the probe could not be ended: " + err.Error()
	}
	if exit := check.Exit(); exit.Code == nil || *exit.Code != 0 {
		return v1.ProbeResult_FAILURE, strings.TrimSuffix("the probe "+exit.String()+": "+check.Tail(probe.MaxQuoted), ": ")
	}
	return v1.ProbeResult_SUCCESS, ""
}

// checkInside runs a probe's program in its parent's sandbox.
func (r *Run) checkInside(ctx context.Context, box *sandbox.Sandbox, limit int) (v1.ProbeResult_Outcome, string) {
	code, printed, err := box.Exec(ctx, sandbox.Command{
		Args: append([]string{r.executablePath()}, r.settled.args...), Env: r.settled.entries(), Dir: r.settled.dir, Folder: r.order.Folder,
	}, limit)
	switch {
	case err != nil:
		return v1.ProbeResult_FAILURE, "the probe did not run: " + err.Error()
	case code != 0:
		return v1.ProbeResult_FAILURE, strings.TrimSuffix(fmt.Sprintf("the probe exited with code %d: %s", code, r.Redact(printed)), ": ")
	}
	return v1.ProbeResult_SUCCESS, ""
}

//go:build linux

package sandbox

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"go.uber.org/zap"

	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/sys/disk"
	"github.com/roost/roost/workers/runtime/cgroup"
)

func TestLimitsReachRunsc(t *testing.T) {
	const openFiles = "{RLIMIT_NOFILE 65536 65536}"
	for want, given := range map[string]*v1.Limits{
		"--overlay2=root:memory [{RLIMIT_NPROC 1024 1024} " + openFiles + "]": nil,
		"--overlay2=root:memory,size=2048 [{RLIMIT_NPROC 40 40} " + openFiles + " {RLIMIT_FSIZE 2048 2048}]": {
			Disk: "2Ki", Processes: 40,
		},
	} {
		program, err := processOf(Spec{}, "", limitsOf(given))
		if err != nil {
			t.Fatal(err)
		}
		equal(t, "flag and rlimits", fmt.Sprint(limitsOf(given).overlayFlag(), " ", program.Rlimits), want)
	}
}

func TestLimitsAreLiftedForACheckpointAndSetAgain(t *testing.T) {
	names := []string{"cpu.max", "memory.max", "pids.max", "memory.high", "memory.oom.group"}
	dir := t.TempDir()
	s := &Sandbox{
		runtime: newRuntime(Settings{Logger: zap.NewNop()}),
		record:  record{Group: cgroup.Group{Unified: dir}},
		limits:  limitsOf(&v1.Limits{Cpu: "500m", Memory: "128Mi", Processes: 10}),
	}
	// written returns what a step writes to the first three, in a folder of plain files that stands in for the control group.
	written := func(step func()) string {
		var texts []string
		for _, name := range names {
			equal(t, "error", os.WriteFile(filepath.Join(dir, name), nil, 0o600), nil)
		}
		step()
		for _, name := range names[:3] {
			text, _ := os.ReadFile(filepath.Join(dir, name))
			texts = append(texts, string(text))
		}
		return strings.Join(texts, ",")
	}
	equal(t, "lifted", written(s.liftLimits), fmt.Sprint("max 100000,", 320<<20, ","))
	equal(t, "enforced", written(s.enforceLimits), fmt.Sprint("50000 100000,", 128<<20, ",552"))
}

func TestADataDirectoryOverItsLimitMayNotGrow(t *testing.T) {
	dir := rootWith(t, map[string]string{"file": strings.Repeat("x", 64<<10)})
	used := disk.Usage(dir)
	allowance := func(limit int64) (int64, error) { return (&Sandbox{limits: limits{disk: limit}}).diskAllowance(dir) }
	for limit, want := range map[int64]int64{0: 0, 2 * used: 2 * used, used - 1: used, used / 2: used} {
		got, err := allowance(limit)
		equal(t, fmt.Sprint("with a limit of ", limit), fmt.Sprint(got, err), fmt.Sprint(want, nil))
	}
	if _, err := allowance(used/2 - 1); err == nil {
		t.Error("a directory of over twice its limit was accepted")
	}
}

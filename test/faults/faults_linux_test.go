package faults_test

import (
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/roost/roost/test/internal/harness"
)

var (
	rounds   = flag.Int("rounds", 0, "how many faults to inject; every kind comes once before any comes again")
	seed     = flag.Uint64("seed", 1, "decides the faults, their order and their victims")
	only     = flag.String("only", "", "names of faults, between commas, in place of all")
	keepLogs = flag.String("keep-logs", "", "a directory for the logs of the servers and workers")
)

// binVariable hands the binaries to the test's second run.
const binVariable = "FAULTS_BIN"

// isolated returns the folder of the binaries. Outside, it builds them, runs the test again in
// network and mount namespaces of its own, and returns "".
func isolated(t *testing.T, buildFlags ...string) (bin string) {
	t.Helper()
	if bin = os.Getenv(binVariable); bin != "" {
		return bin
	}
	if *rounds == 0 {
		t.Skip("`make faults` runs this")
	}
	if os.Geteuid() != 0 {
		t.Fatal("the fault suite needs root, for network namespaces and disk images")
	}
	bin = t.TempDir()
	must(t, errors.Join(
		harness.Build(t.Context(), "cmd/roost", filepath.Join(bin, "roost"), false, buildFlags...),
		harness.Build(t.Context(), "docs/examples/counter", filepath.Join(bin, "counter"), false)))
	again := exec.CommandContext(t.Context(), os.Args[0], append(os.Args[1:], "-test.run=^"+t.Name()+"$", "-test.v")...)
	again.Env, again.Stdout, again.Stderr = append(os.Environ(), binVariable+"="+bin), os.Stdout, os.Stderr
	again.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET | syscall.CLONE_NEWNS}
	must(t, again.Run())
	return ""
}

func named(t *testing.T, names string) (chosen []fault) {
	t.Helper()
	for name := range strings.SplitSeq(names, ",") {
		i := slices.IndexFunc(faults, func(f fault) bool { return f.name == name })
		if i < 0 {
			t.Fatalf("no fault is named %q", name)
		}
		chosen = append(chosen, faults[i])
	}
	return chosen
}

func runSuite(t *testing.T, bin string, kinds []fault, count int) *suite {
	t.Helper()
	s := newSuite(newWorld(t, filepath.Join(bin, "roost"), *seed), filepath.Join(bin, "counter"))
	for i := 0; i < count && !t.Failed(); i++ {
		if i%len(kinds) == 0 {
			s.random.Shuffle(len(kinds), func(a, b int) { kinds[a], kinds[b] = kinds[b], kinds[a] })
		}
		f, began := kinds[i%len(kinds)], time.Now()
		t.Logf("round %d of %d, seed %d, at %s: %s", i+1, count, *seed, began.UTC().Format(time.TimeOnly), f.name)
		s.round(f)
	}
	s.judge()
	return s
}

func TestFaults(t *testing.T) {
	bin := isolated(t)
	if bin == "" {
		return
	}
	kinds := slices.Clone(faults)
	if *only != "" {
		kinds = named(t, *only)
	}
	s := runSuite(t, bin, kinds, *rounds)
	for p, cases := range s.broken {
		t.Errorf("broken: %s: %s", p, strings.Join(cases[:min(len(cases), 10)], "; "))
	}
	acknowledged := 0
	for range s.acknowledged.Range {
		acknowledged++
	}
	t.Logf("%d steps of clients, %d acknowledged updates, acquires and releases", s.calls.Load(), acknowledged)
	t.Logf("%d acknowledged rows in the sandbox's database", len(s.ledger.acknowledged))
	if slices.Sort(s.failovers); len(s.failovers) > 0 {
		t.Logf("first write after kill -9 of the writer: median %s, from %s to %s, %d kills",
			s.failovers[len(s.failovers)/2].Round(time.Millisecond), s.failovers[0].Round(time.Millisecond), s.failovers[len(s.failovers)-1].Round(time.Millisecond), len(s.failovers))
	}
}

// bugs are changes to the source, each with the promise that it breaks.
var bugs = []struct {
	file, sound, broken string
	breaks              promise
}{
	{"commands/api/query/query.go", "return q.current()", "return nil", linearUpdates},
	{"commands/batch.go", `if c.id == "" {
		return result{}, false`, `if c.id == "" || c.kind == kinds.Item {
		return result{}, false`, linearLeases},
	{"workers/snapshots/archive/archive.go", "	if entry.Special() {", "	if entry.Special() || entry.Info.Name() == `count` {", oneCopy},
	{"workers/runtime/sandbox/runsc.go", "--inode-numbers=virtual", "--inode-numbers=passthrough", keptRows},
	{"commands/api/query/watch.go", "		b.text, b.last = append(b.text, \"\\n\\n\"...), change.Position", "		b.text, b.last = append(b.text, \"\\n\\n\"...), change.Position\n		if change.Position == 50 {\n			b.text = nil\n		}", wholeWatches},
}

// overlay returns the compiler's flag for a build with all the bugs.
func overlay(t *testing.T) string {
	t.Helper()
	dir, replaced := t.TempDir(), map[string]string{}
	for i, bug := range bugs {
		path, err := filepath.Abs(filepath.Join("..", "..", bug.file))
		must(t, err)
		source, err := os.ReadFile(path)
		must(t, err)
		if strings.Count(string(source), bug.sound) != 1 {
			t.Fatalf("%s does not have this once: %s", bug.file, bug.sound)
		}
		replaced[path] = filepath.Join(dir, fmt.Sprint(i, ".go"))
		must(t, os.WriteFile(replaced[path], []byte(strings.Replace(string(source), bug.sound, bug.broken, 1)), 0o600))
	}
	text, err := json.Marshal(map[string]map[string]string{"Replace": replaced})
	must(t, errors.Join(err, os.WriteFile(filepath.Join(dir, "overlay.json"), text, 0o600)))
	return "-overlay=" + filepath.Join(dir, "overlay.json")
}

func TestABrokenBuildIsCaught(t *testing.T) {
	bin := isolated(t, overlay(t))
	if bin == "" {
		return
	}
	s := runSuite(t, bin, named(t, "cut-follower"), 2)
	t.Log("caught:", slices.Sorted(maps.Keys(s.broken)))
	for _, bug := range bugs {
		if len(s.broken[bug.breaks]) == 0 {
			t.Errorf("the bug in %s went unnoticed: %s", bug.file, bug.breaks)
		}
	}
}

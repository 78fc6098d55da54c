package e2e_test

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/roost/roost/test/internal/harness"
)

var findRunsc = sync.OnceValues(func() (string, error) { return harness.FindRunsc(context.Background(), program("roost")) })

// runsc skips the test on a machine that cannot run sandboxes, unless they are required.
func runsc(t *testing.T) string {
	t.Helper()
	path, err := findRunsc()
	if err != nil && !harness.SandboxesRequired() {
		t.Skip(err)
	}
	must(t, err)
	return path
}

func serveSandboxes(t *testing.T, flags ...string) *server {
	t.Helper()
	return serve(t, append(flags, "--runsc", runsc(t))...)
}

// otherRunsc is another build: a script that runs some lines, and then the real one.
func otherRunsc(t *testing.T, lines string) string {
	t.Helper()
	dir, actual := t.TempDir(), runsc(t)
	must(t, os.Symlink(filepath.Join(filepath.Dir(actual), "gvisor-bin"), filepath.Join(dir, "gvisor-bin")))
	syscall.ForkLock.RLock() // a child that had the file open for writing would keep it from being run
	defer syscall.ForkLock.RUnlock()
	must(t, os.WriteFile(filepath.Join(dir, "runsc"), fmt.Appendf(nil, "#!/bin/sh\n%s\nexec '%s' \"$@\"\n", lines, actual), 0o700))
	return filepath.Join(dir, "runsc")
}

// boxed is the start of a SANDBOX spec with the guest at /guest. More is further fields of its sandbox.
func boxed(more string, mounts ...string) string {
	mounts = append(mounts, mount(program("guest"), "/guest"))
	return fmt.Sprintf(`"executionType":"SANDBOX","sandbox":{%s"mounts":[%s]},`, more, strings.Join(mounts, ","))
}

func mount(host, inside string) string { return fmt.Sprintf(`{"hostPath":%q,"path":%q}`, host, inside) }

// prepared makes a PUBLIC template, and returns the reply once that is no longer PREPARING.
func (s *server) prepared(name, more, executable string) doc {
	s.t.Helper()
	return s.request("roost.cmd.default.template.create",
		fmt.Sprintf(`{"metadata":{"name":%q},"wait":"80s","spec":{"access":"PUBLIC",%s"executable":%s}}`, name, more, executable))
}

// sandboxed makes actors of a template that has the first one's name.
func (s *server) sandboxed(more, executable string, actors ...string) {
	s.t.Helper()
	equal(s.t, s.prepared(actors[0], more, executable).pick("error", "template.status.state"), " READY")
	for _, name := range actors {
		s.do("default.actor.create", createBody(name, actors[0]))
	}
}

func guestBox() string { return spec(boxed(""), "/guest") }

const golden = `"snapshots":{"golden":true},`

// ask has the guest do something.
func (s *server) ask(actor, what, arg string) string {
	s.t.Helper()
	reply := s.route(actor, "/do/"+what+"?arg="+url.QueryEscape(arg))
	if reply.status != http.StatusOK {
		s.t.Fatalf("%s of %s: %+v\n%s", what, actor, reply, s.status(actor))
	}
	return string(reply.body)
}

// lastStart is the payload of an actor's newest ActorStarted.
func (s *server) lastStart(actor string) (started doc) {
	s.t.Helper()
	history := s.get("/v1/tenants/default/actors/" + actor + "/history")
	for i, kind := range history.each("type") {
		if kind == "ActorStarted" {
			started = doc(history.each("event")[i])
		}
	}
	return started
}

// traces is what the sandboxes of a worker have outside its directory.
type traces struct {
	dirs []string
	pids []doc
	// spares is a pattern for the folders of the worker's spare sandboxes.
	spares string
}

// tracesIn takes the data directory of a server or a worker, which must have a sandbox.
func tracesIn(t *testing.T, dataDir string) traces {
	t.Helper()
	actors, _ := filepath.Glob(filepath.Join(dataDir, "worker/actors/*/sandbox.json"))
	executables, _ := filepath.Glob(filepath.Join(dataDir, "worker/executables/*/sandbox.json"))
	found := tracesOf(t, append(actors, executables...))
	found.spares = filepath.Join(dataDir, "worker/spares/*")
	return found
}

func tracesOf(t *testing.T, records []string) (found traces) {
	t.Helper()
	for _, path := range records {
		text, err := os.ReadFile(path)
		must(t, err)
		record := doc(text)
		found.dirs = append(found.dirs, "/run/"+record.at("id"), record.at("group.unified"))
		for _, controller := range []string{"memory", "cpu", "pids"} {
			if dir := record.at("group.legacy." + controller); dir != "" {
				found.dirs = append(found.dirs, dir)
			}
		}
		members, err := os.ReadFile(filepath.Join(record.at("group.unified"), "cgroup.procs"))
		must(t, err)
		for pid := range strings.FieldsSeq(string(members)) {
			if alive(doc(pid)) {
				found.pids = append(found.pids, doc(pid))
			}
		}
	}
	if len(found.pids) == 0 {
		t.Fatal("there is no sandbox in", records)
	}
	return found
}

// awaitGone takes the process of the worker, which must no longer hold any network namespace but the two of each spare.
func (found traces) awaitGone(t *testing.T, worker int) {
	t.Helper()
	for _, dir := range found.dirs {
		await(t, dir+" to go", func() bool { return !exists(dir) })
	}
	for _, pid := range found.pids {
		await(t, "process "+string(pid)+" to end", func() bool { return !alive(pid) })
	}
	own, _ := os.Readlink(fmt.Sprintf("/proc/%d/ns/net", worker))
	await(t, "the worker to let go of namespaces", func() bool {
		files, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", worker))
		threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/ns/net", worker))
		spares, _ := filepath.Glob(found.spares)
		held := map[string]bool{}
		for _, link := range append(files, threads...) {
			if target, _ := os.Readlink(link); strings.HasPrefix(target, "net:") && target != own {
				held[target] = true
			}
		}
		return len(held) == 2*len(spares)
	})
	if mounts, err := os.ReadFile("/proc/self/mountinfo"); err != nil || strings.Contains(string(mounts), found.dirs[0]) {
		t.Fatalf("a mount is left: %s %v", mounts, err)
	}
}

// flip changes some bytes in the middle of a file.
func flip(t *testing.T, paths []string) {
	t.Helper()
	equal(t, len(paths), 1)
	text, err := os.ReadFile(paths[0])
	must(t, err)
	text[len(text)/2] ^= 0xff
	must(t, os.WriteFile(paths[0], text, 0o600))
}

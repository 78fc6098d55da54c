//go:build linux

package cgroup

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/prometheus/procfs"
)

// fakeTree is a folder of plain files that stands in for the unified hierarchy.
type fakeTree struct {
	t   *testing.T
	top string
	// written has each write as "FILE VALUE".
	written []string
}

func (f *fakeTree) put(name, text string) {
	f.t.Helper()
	path := filepath.Join(f.top, name)
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(text), 0o600)); err != nil {
		f.t.Fatal(err)
	}
}

// write moves processes, and keeps the kernel's rule that only the machine's root has both processes and controllers for its subgroups.
func (f *fakeTree) write(dir, name, value string) error {
	group := strings.TrimPrefix(dir, f.top)
	if name == "cgroup.subtree_control" && exists(dir, "cgroup.type") && len(words(dir, "cgroup.procs")) > 0 {
		return syscall.EBUSY
	}
	if name == "cgroup.procs" {
		left := slices.DeleteFunc(words(filepath.Dir(dir), name), func(pid string) bool { return pid == value })
		if value == "8" {
			left = append(left, "9") // it has forked meanwhile
		}
		f.put(filepath.Join(filepath.Dir(group), name), strings.Join(left, "\n"))
	}
	f.written = append(f.written, group+"/"+name+" "+value)
	return nil
}

func TestWhichGroupBecomesTheParent(t *testing.T) {
	const (
		unit, scope = "/system.slice/roost.service", "/system.slice/new.scope"
		enabled     = "/cgroup.subtree_control +cpu +memory +pids"
		moved       = "/worker/cgroup.procs "
	)
	inScope := []string{scope + moved + "5", scope + enabled}
	for name, test := range map[string]struct {
		own, delegated  string
		child           bool
		files           map[string]string
		legacy          map[controller]string
		parent, refusal string
		written         []string
	}{
		"a delegated unit":      {own: unit, delegated: unit, parent: unit, written: []string{unit + "/reset at exit", unit + moved + "7", unit + enabled}},
		"a child in one":        {own: unit, delegated: unit, child: true, parent: unit, written: []string{unit + moved + "7", unit + enabled}},
		"DelegateSubgroup":      {own: unit + "/main", delegated: unit, parent: unit, written: []string{unit + enabled}},
		"a unit of systemd's":   {own: unit, parent: scope, written: inScope},
		"a user's own systemd":  {own: "/user@0.service/init.scope", delegated: "/user@0.service", parent: scope, written: inScope},
		"systemd's root":        {files: map[string]string{"init.scope/cgroup.procs": "1"}, parent: scope, written: inScope},
		"a root without it":     {written: []string{enabled}},
		"a container":           {files: map[string]string{"cgroup.type": "domain", "cgroup.procs": "1\n7\n8"}, written: []string{moved + "1", moved + "7", moved + "8", moved + "9", enabled}},
		"a container once more": {own: "/worker", files: map[string]string{"cgroup.type": "domain"}, written: []string{enabled}},
		"unseen processes":      {files: map[string]string{"cgroup.type": "domain", "cgroup.procs": "0\n7"}, refusal: "another PID namespace"},
		"a missing controller":  {own: unit, delegated: unit, files: map[string]string{unit + "/cgroup.controllers": "memory pids"}, refusal: "not been given the cpu controller"},
		"version 1 beside it":   {own: unit, legacy: map[controller]string{cpu: "a", memory: "b", pids: "c"}, parent: unit},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			tree := &fakeTree{t: t, top: t.TempDir()}
			tree.put("cgroup.controllers", "cpu io memory pids")
			for _, group := range []string{unit, scope} {
				tree.put(group+"/cgroup.controllers", "cpu io memory pids")
				tree.put(group+"/cgroup.type", "domain")
			}
			tree.put(scope+"/cgroup.procs", "5")
			tree.put(test.own+"/cgroup.procs", "7")
			for name, text := range test.files {
				tree.put(name, text)
			}
			parent, err := machine{
				write:       tree.write,
				delegated:   func(dir string) bool { return test.delegated != "" && dir == tree.top+test.delegated },
				newScope:    func(string) (string, *helper, error) { return tree.top + scope, nil, nil },
				resetAtExit: func(dir string) (*helper, error) { return &helper{}, tree.write(dir, "reset", "at exit") },
				mainProcess: !test.child,
			}.chooseParent(membership{Group{tree.top + test.own, test.legacy}, tree.top})
			if test.refusal != "" && (err == nil || !strings.Contains(err.Error(), test.refusal)) {
				t.Errorf("the error is %v, want %q", err, test.refusal)
			}
			if test.refusal == "" && (err != nil || parent.Unified != tree.top+test.parent || parent.Scope != (test.parent == scope)) {
				t.Errorf("the parent is %+v, want %q: %v", parent, test.parent, err)
			}
			if !slices.Equal(tree.written, test.written) {
				t.Errorf("it wrote %q, want %q", tree.written, test.written)
			}
		})
	}
}

func TestLocate(t *testing.T) {
	t.Parallel()
	tree := &fakeTree{t: t, top: t.TempDir()}
	tree.put("a/other/cgroup.procs", "70")
	tree.put("a/own/cgroup.procs", "6\n7")
	for _, test := range []struct{ root, path, top string }{
		{"/", "/a/own", ""},
		{"/outer", "/outer/a/own", ""},
		{"/../..", "/", "/a/own"},
		{"/..", "/own", "/a"},
	} {
		found, err := locate(7, []*procfs.MountInfo{{FSType: "cgroup2", Root: test.root, MountPoint: tree.top}}, []procfs.Cgroup{{Path: test.path}})
		if err != nil || found.Unified != tree.top+"/a/own" || found.top != tree.top+test.top {
			t.Errorf("%+v gives %+v: %v", test, found, err)
		}
	}
	if found, err := locate(7, []*procfs.MountInfo{{FSType: "cgroup2", Root: "/elsewhere", MountPoint: tree.top}}, []procfs.Cgroup{{Path: "/a/own"}}); err == nil {
		t.Errorf("a mount without the group gives %+v", found)
	}
}

func TestAScopeLiesBesideItsUnit(t *testing.T) {
	t.Parallel()
	for path, want := range map[string]string{
		"/system.slice/roost.service":                                   "--property=Before=roost.service --slice=system.slice",
		"/user.slice/user-7.slice/user@7.service/app.slice/shell.scope": "--property=Before=user@7.service --slice=user-7.slice",
		"": "=infinity --slice=system.slice",
	} {
		if got := strings.Join(scopeFlags("name", path), " "); !strings.HasSuffix(got, want) {
			t.Errorf("%q gives %q, want it to end in %q", path, got, want)
		}
	}
}

func TestAResetFreezesTheSandboxesAndSwitchesControllersOff(t *testing.T) {
	t.Parallel()
	tree := &fakeTree{t: t, top: t.TempDir()}
	files := []string{"roost-a/cgroup.freeze", leaf + "/cgroup.freeze", "cgroup.subtree_control"}
	state := func() (all []string) {
		for _, name := range files {
			all = append(all, words(tree.top, name)...)
		}
		return all
	}
	for _, name := range files {
		tree.put(name, "0")
	}
	reset, err := resetAtExit(tree.top)
	if err != nil {
		t.Fatal(err)
	}
	Parent{Group: Group{Unified: tree.top}, helper: reset}.Close() // which must leave a sandbox alone
	before := state()
	reset.end()
	if got := strings.Join(slices.Concat(before, state()), " "); got != "0 0 0 1 0 -cpu -memory -pids" {
		t.Errorf("before and after, the files hold %q", got)
	}
}

func TestAHelperThatFailsSaysWhy(t *testing.T) {
	t.Parallel()
	if _, err := startHelper("/", "", "/bin/sh", "-c", "echo no bus >&2"); err == nil || !strings.Contains(err.Error(), "no bus") {
		t.Errorf("the error is %v", err)
	}
}

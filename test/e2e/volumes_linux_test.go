package e2e_test

import (
	"os"
	"path/filepath"
	"testing"
)

func TestMemoryIsNotWokenOverNewerVolumes(t *testing.T) {
	class := t.TempDir()
	s := serveSandboxes(t, "--volume-class", "disk="+class)
	u := s.user("acme")
	u.work("work", "--volume v=disk", "a")
	u.post("a", "/connect?mode=delete&path=/volumes/v/a.db")
	u.post("a", "/insert")
	u.addUpTo("a", 3)
	u.run("actor suspend a")
	old := u.status("a").at("latestSnapshot")

	// The program has run since, and has left its volume alone.
	equal(t, u.post("a", "/add"), "4")
	u.run("actor revert a --yes --snapshot " + old)
	equal(t, u.post("a", "/add")+u.status("a").at("dataLoss"), "4")

	// What others put into the volume of a sleeping actor costs it nothing.
	equal(t, u.post("a", "/insert"), "2")
	u.run("actor suspend a")
	volumes, err := filepath.Glob(filepath.Join(class, "*", "v"))
	must(t, err)
	must(t, os.WriteFile(filepath.Join(volumes[0], "note"), []byte("hello"), 0o644))
	equal(t, u.post("a", "/add")+" "+u.post("a", "/read?path=/volumes/v/note")+u.status("a").at("dataLoss"), "5 hello")

	u.run("actor revert a --yes --snapshot " + old)
	equal(t, u.post("a", "/add")+" "+u.post("a", "/connect?mode=delete&path=/volumes/v/a.db"), "1 2")
	contains(t, u.status("a").at("dataLoss"), "its volumes may have changed", old)
}

func TestOlderMemoryGetsNoSIGTERMOverNewerVolumes(t *testing.T) {
	s := serveSandboxes(t, "--volume-class", "disk="+t.TempDir())
	u := s.user("acme")
	u.work("work", "--volume v=disk", "a")
	u.post("a", "/hold?path=/volumes/v/log")
	u.run("actor suspend a")
	u.post("a", "/write?text=newer")
	u.run("actor revert a --yes")
	u.run("actor restart a")
	contains(t, u.status("a").at("dataLoss"), "its volumes may have changed", "SIGTERM")
	equal(t, u.post("a", "/read?path=/volumes/v/log"), "newer")
}

func TestAfterACrashMemoryComesBackOnlyOverUnchangedVolumes(t *testing.T) {
	s := serveSandboxes(t, "--volume-class", "disk="+t.TempDir())
	u := s.user("acme")
	u.work("work", "--volume v=disk", "same", "changed")
	for _, name := range []string{"same", "changed"} {
		u.post(name, "/hold?path=/volumes/v/log")
		u.addUpTo(name, 3)
		u.run("actor snapshot " + name)
	}
	u.post("changed", "/write?text=newer")
	s.Kill()
	crashSandboxes(t, s.DataDir)
	s.start()
	equal(t, u.post("same", "/add")+" "+u.source("same"), "4 RECOVERED")
	equal(t, u.post("changed", "/add")+" "+u.post("changed", "/read?path=/volumes/v/log"), "1 newer")
	contains(t, u.status("changed").at("dataLoss"), "its memory was lost")
}

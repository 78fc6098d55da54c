package e2e_test

import (
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
)

// fill makes a file take all of a disk but for some bytes.
func fill(t *testing.T, path string, left int64) {
	t.Helper()
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	must(t, err)
	defer func() { must(t, file.Close()) }()
	var stat syscall.Statfs_t
	must(t, syscall.Statfs(path, &stat))
	if _, err := file.Write(make([]byte, max(int64(stat.Bavail)*stat.Bsize-left, 0))); !errors.Is(err, syscall.ENOSPC) {
		must(t, err)
	}
}

// fillUntil goes on filling, since the server may free some space of its own meanwhile.
func fillUntil(t *testing.T, path string, left int64, what string, done func() bool) {
	t.Helper()
	await(t, what, func() bool {
		fill(t, path, left)
		return done()
	})
}

// onSmallDisk puts the data directory on 64 MiB of its own, and returns another path there.
func (s *server) onSmallDisk() string { return s.onDiskOf("64m") }

func (s *server) onDiskOf(size string) string {
	t, disk := s.t, s.t.TempDir()
	err := syscall.Mount("tmpfs", disk, "tmpfs", 0, "size="+size)
	if err != nil && os.Getenv("REQUIRE_SANDBOXES") == "" {
		t.Skip("no tmpfs can be mounted:", err)
	}
	must(t, err)
	t.Cleanup(func() { must(t, errors.Join(s.Stop(), syscall.Unmount(disk, syscall.MNT_DETACH))) })
	must(t, os.Mkdir(filepath.Join(disk, "data"), 0o700))
	must(t, os.Symlink(filepath.Join(disk, "data"), s.DataDir))
	return filepath.Join(disk, "filler")
}

func TestAFollowersLowDiskRefusesNewWork(t *testing.T) {
	t.Parallel()
	c, fillers := newCluster(t, 3, calm...), map[*server]string{}
	for _, s := range c.all {
		fillers[s] = s.onSmallDisk()
	}
	c.start()
	writer, followers := c.roles()
	refusal := func() string {
		return writer.request("roost.cmd.default.pool.create", `{"metadata":{"name":"p`+strings.ToLower(rand.Text())+`"},"spec":{}}`).pick("error.code", "error.message")
	}
	fillUntil(t, fillers[followers[0]], 12<<20, "a refusal", func() bool { return refusal() != " " })
	contains(t, refusal(), "RESOURCE_EXHAUSTED", fmt.Sprintf(`server "s%d" is low`, slices.Index(c.all, followers[0])))
	contains(t, string(writer.get("/v1/status")), `"diskLow":true`)
	must(t, os.Remove(fillers[followers[0]]))
	await(t, "room", func() bool { return refusal() == " " })
}

func TestALowDiskRefusesNewWorkAndRecovers(t *testing.T) {
	t.Parallel()
	s := newServer(t)
	filler := s.onSmallDisk()
	s.start()
	s.poolOf("p", "", "p1", "p2")
	fence := s.lease("p", "").at("status.fence")
	for _, name := range []string{"small", "asleep", "doomed", "doomed-too", "doomed-last"} {
		s.actor(name, "", program("guest"))
	}
	s.actor("big", "", "sh", "-c", `[ -e big ] || head -c 9000000 /dev/urandom >big; exec "$0"`, program("guest"))
	equal(t, s.route("small", "/count").body+s.route("big", "/count").body, "11")
	flag, raise := flagFile(t)
	s.execute("job", shell("", awaitFlag(flag)))
	create := func(name string) doc {
		return s.api(http.MethodPost, "/v1/commands/default/actor/create", createBody(name, "small"), "Roost-Command-Id", name).body
	}
	accepted := create("early")
	await(t, "the reserve", func() bool { return len(s.files("reserve")) == 1 })

	// The minimum is 16 MiB.
	fillUntil(t, filler, 14<<20, "a low disk", func() bool { return s.hasMetric("roost_disk_low 1") })
	contains(t, create("late").pick("error.code", "error.message"), "RESOURCE_EXHAUSTED", "disk is low", "MiB free")
	equal(t, create("early"), accepted)
	equal(t, s.request("roost.cmd.default.pool.acquire", `{"name":"p","owner":"o"}`).at("error.code"), "RESOURCE_EXHAUSTED")
	equal(t, s.route("asleep", "/count").body.at("error.code"), "RESOURCE_EXHAUSTED")
	equal(t, s.route("small", "/count"), ok("2"))
	s.reach("suspend", "small")
	s.do("default.item.renew", `{"name":"p1","fence":"`+fence+`"}`)
	s.do("default.actor.delete", `{"name":"doomed"}`)
	equal(t, s.session().api(http.MethodDelete, "/v1/console/session", "").status, http.StatusOK)
	raise()
	s.awaitRun("job", "state", "FINISHED")
	// Its snapshot would take what is kept for the log.
	equal(t, s.request("roost.cmd.default.actor.suspend", `{"name":"big","wait":"500ms"}`).pick("error.code", "actor.status.state"), "DEADLINE_EXCEEDED SUSPENDING")
	must(t, os.Remove(filler))
	s.awaitState("big", "SUSPENDED")
	await(t, "the saved data to be erased", func() bool { return len(s.files("worker/actors/*")) == 0 })
	s.awaitMetric("roost_disk_low 0")

	// Another takes all: the reserve lets a delete through. Once that is gone too, the log is left alone.
	fillUntil(t, filler, 0, "a full disk", func() bool { return s.hasMetric("roost_disk_free_bytes 0") })
	s.do("default.actor.delete", `{"name":"doomed-too"}`)
	fill(t, filler, 0)
	must(t, os.Remove(filepath.Join(s.DataDir, "reserve")))
	fillUntil(t, filler, 0, "a full disk", func() bool { return s.hasMetric("roost_disk_free_bytes 0") })
	contains(t, s.request("roost.cmd.default.actor.delete", `{"name":"doomed-last"}`).pick("error.code", "error.message"), "RESOURCE_EXHAUSTED", "disk is full")
	equal(t, s.status("doomed-last").at("state"), "SUSPENDED")

	must(t, os.Remove(filler))
	s.awaitMetric("roost_disk_low 0")
	equal(t, create("late").at("error"), "")
	equal(t, s.route("small", "/count").body+s.route("big", "/count").body, "32")
	contains(t, s.cli("admin", "verify").out, "ok: ")
}

func TestAServerStopsOnAFullDisk(t *testing.T) {
	t.Parallel()
	s := newServer(t)
	filler := s.onSmallDisk()
	s.start()
	s.actor("a", "", program("guest"))
	// The views must not fit into the few blocks that stopping frees.
	for i := range 100 {
		s.do("default.actor.create", createBody(fmt.Sprint("b", i), "a"))
	}
	await(t, "the reserve", func() bool { return len(s.files("reserve")) == 1 })
	fillUntil(t, filler, 0, "a full disk", func() bool { return s.hasMetric("roost_disk_free_bytes 0") })
	equal(t, fmt.Sprint(s.Stop()), "it ended with exit status 1")
	contains(t, s.Log(), "the views could not be saved", "no space left on device")

	must(t, os.Remove(filler))
	s.start()
	equal(t, s.route("b99", "/count"), ok("1"))
	contains(t, s.cli("admin", "verify").out, "ok: ")
}

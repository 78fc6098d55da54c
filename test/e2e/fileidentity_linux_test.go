package e2e_test

import (
	"net/http"
	"testing"
)

func TestSQLiteGoesOnAfterASleep(t *testing.T) {
	gvisor := runsc(t)
	s := serveWorkers(t)
	s.worker("east", "--runsc", gvisor)
	s.worker("west", "--runsc", gvisor)
	u := s.user("acme")
	u.work("work", "", "delete", "wal")
	for _, mode := range []string{"delete", "wal"} {
		u.run("actor update " + mode + " --worker-selector name=east")
		u.post(mode, "/connect?mode="+mode)
		equal(t, u.post(mode, "/insert"), "1")
		u.run("actor suspend " + mode)
		u.run("actor update " + mode + " --worker-selector name=west")
		// A second connection that took itself for the only one would remove the first one's log.
		equal(t, u.post(mode, "/second"), "1")
		equal(t, u.post(mode, "/insert?n=100"), "101")
		u.run("actor fork " + mode + " fork-" + mode)
		equal(t, u.post("fork-"+mode, "/second")+" "+u.post("fork-"+mode, "/insert"), "101 102")
		u.run("actor restart " + mode)
		equal(t, u.post(mode, "/connect?mode="+mode)+u.status(mode).at("dataLoss"), "101")
	}
}

func TestTheTutorialsDatabaseWorksInASandbox(t *testing.T) {
	s := serveSandboxes(t)
	s.succeed("template", "create", "v2", "--public", "--sandbox", "--from", notesFolder(t, 2), "--", "python3", "app.py")
	s.succeeds("actor create a --template v2")
	equal(t, s.note("a", "one"), `2 ["one"]`)
	s.reach("suspend", "a")
	contains(t, s.note("a", "two"), `"one"`, `"two"`)
}

func TestAnOpenFileKeepsItsIdentity(t *testing.T) {
	u := serveSandboxes(t).user("acme")
	u.work("work", "", "a")
	inode := u.post("a", "/hold?path=log")
	u.run("actor suspend a")
	equal(t, u.post("a", "/write?text=x")+" "+u.post("a", "/inode?path=log"), inode+" "+inode)

	// A file without any name is the program's own, and is saved with it.
	u.post("a", "/unlink?path=log")
	u.run("actor suspend a")
	equal(t, u.post("a", "/write?text=y"), inode)

	// So is one that is open under the name which it has kept.
	u.post("a", "/hold?path=draft")
	u.post("a", "/link?old=draft&new=final")
	u.post("a", "/close")
	u.post("a", "/unlink?path=draft")
	u.post("a", "/hold?path=final")
	u.run("actor suspend a")
	u.post("a", "/write?text=z")
	equal(t, u.post("a", "/read?path=final"), "z")
}

func TestAFileThatCannotBeRestoredKeepsItsSandboxInMemory(t *testing.T) {
	s := serveSandboxes(t)
	u := s.user("acme")
	u.work("work", "--max-unsaved-age 1s", "a", "b")
	u.post("a", "/hold?path=draft")
	u.post("a", "/link?old=draft&new=final")
	// Here the host knows the file by the name that stays.
	u.post("b", "/hold?path=final")
	u.post("b", "/link?old=final&new=draft")
	u.post("b", "/hold?path=draft")
	for _, name := range []string{"a", "b"} {
		u.post(name, "/unlink?path=draft")
		u.refused("actor snapshot "+name, `"/data/draft"`, "another hard link")
		u.refused("actor fork "+name+" fork", `"/data/draft"`)
		u.refused("actor suspend "+name, `"/data/draft"`, "stays frozen")
		u.post(name, "/write?text=kept")
		equal(t, u.post(name, "/read?path=final"), "kept")
	}
	u.refused("actor get fork", "not")

	// Its files are still saved in time.
	await(t, "a snapshot of the files", func() bool {
		latest := u.status("a").at("latestSnapshot")
		return latest != "" && s.api(http.MethodGet, "/v1/tenants/acme/snapshots/"+latest, "").body.at("spec.content.scope") == "DATA"
	})

	// A restart of the server cannot save it either, and leaves it to the next start.
	s.stop()
	s.start()
	for _, name := range []string{"a", "b"} {
		u.post(name, "/write?text=+too")
		equal(t, u.post(name, "/read?path=final"), "kept too")
		u.post(name, "/close")
		u.run("actor suspend " + name)
	}
}

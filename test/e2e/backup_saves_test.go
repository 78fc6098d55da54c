package e2e_test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/roost/roost/commands/client"
	"github.com/roost/roost/proto/apierr"
	v1 "github.com/roost/roost/proto/roost/v1"
)

func (s *server) countTo(actor string, last int) {
	s.t.Helper()
	for range last - 1 {
		s.route(actor, "/count")
	}
	equal(s.t, s.route(actor, "/count"), ok(fmt.Sprint(last)))
}

// checkRestored requires an actor that is plainly asleep, and then counts on.
func (s *server) checkRestored(actor, next string) {
	s.t.Helper()
	equal(s.t, actor+" "+strings.TrimSpace(s.status(actor).pick("state", "worker", "unsavedOn", "message", "dataLoss", "crashCause")), actor+" SUSPENDED")
	equal(s.t, s.route(actor, "/count"), ok(next))
	equal(s.t, s.status(actor).at("dataLoss"), "")
}

func TestABackupSavesAwakePausedAndCrashedActors(t *testing.T) {
	s := serve(t, "--worker-label", "name=local")
	s.worker("remote")
	actors := map[string]string{"awake": "local", "paused": "local", "crashed": "local", "elsewhere": "remote"}
	for name, worker := range actors {
		s.actor(name, "", "sh", "-c", `echo $$ > pid; exec "$0"`, program("roost-counter"))
		s.pin(name, worker)
		s.countTo(name, 50)
		s.pin(name, "")
	}
	s.reach("pause", "paused")
	s.cli("actor", "exec", "crashed", "--", "sh", "-c", `kill -KILL $(cat pid)`)
	equal(t, s.awaitState("crashed", "CRASHED").at("unsavedOn"), "local")
	beforeBackup := s.get("/v1/actors").at("position")
	file := s.backup()
	equal(t, s.status("awake").at("state")+" "+s.status("paused").at("state"), "RUNNING PAUSED")

	r := newServer(t)
	equal(t, r.restore(file).pick("unsavedActors", "unsavedActorCount"), "[] 0")
	r.start()
	equal(t, r.get("/v1/workers/remote").at("status.state"), "LOST")
	equal(t, strings.Contains(r.cli("actor", "list").out, "is kept"), false)
	equal(t, r.status("crashed").pick("state", "unsavedOn"), "CRASHED ")
	r.reach("suspend", "crashed")
	for name := range actors {
		r.checkRestored(name, "51")
	}
	contains(t, r.cli("admin", "verify").out, "ok: ")

	// The saves were after this position, so they are not in a log that is cut there.
	early := newServer(t)
	contains(t, early.tryRestore(file, "--to-position", beforeBackup).err, `the backup lacks the newest work of actor "default/awake"`)
}

func TestABackupNamesTheActorsThatItCannotSave(t *testing.T) {
	s := serve(t, "--worker-label", "name=local", "--worker-lease", shortLease)
	remote := s.worker("remote")
	for name, worker := range map[string]string{"saved": "local", "stuck": "remote"} {
		s.actor(name, "", program("roost-counter"))
		s.pin(name, worker)
		s.countTo(name, 2)
		s.pin(name, "")
	}
	snapshot := s.reach("snapshot", "stuck").at("latestSnapshot")
	equal(t, s.route("stuck", "/count"), ok("3"))
	must(t, remote.Signal(syscall.SIGSTOP))
	defer func() { must(t, remote.Signal(syscall.SIGCONT)) }()

	// The worker does not answer at first, and is lost later.
	file := filepath.Join(t.TempDir(), "backup")
	late := s.cli("admin", "backup", file, "--wait", "200ms")
	equal(t, late.code, 1)
	contains(t, late.err, "no backup was taken", "default/stuck (", "--allow-unsaved")
	remote.awaitState("LOST")
	refused := s.api(http.MethodPost, "/v1/admin/backup", "").body
	contains(t, refused.pick("error.code", "error.message"), "FAILED_PRECONDITION", "of 1 actor(s)", "default/stuck (", "which is down")
	equal(t, s.api(http.MethodPost, "/v1/admin/backup?wait=2h", "").body.at("error.fields.0.path"), "wait")
	c, err := client.Connect(t.Context(), client.Config{HTTPURL: s.HTTPURL, Token: s.Token})
	must(t, err)
	defer c.Close()
	_, err = c.Backup(t.Context())
	equal(t, apierr.Code(err), v1.Error_FAILED_PRECONDITION)
	left, err := os.ReadDir(filepath.Dir(file))
	must(t, err)
	equal(t, len(left), 0)

	taken := s.cli("admin", "backup", file, "--allow-unsaved", "-o", "json")
	equal(t, doc(taken.out).pick("unsavedActorCount", "unsavedActors.0.name"), "1 stuck")
	contains(t, taken.err, `the backup lacks the newest work of actor "default/stuck"`)
	r := newServer(t)
	equal(t, r.restore(file).pick("unsavedActorCount", "unsavedActors.0.name"), "1 stuck")
	r.start()
	r.checkRestored("saved", "3")
	contains(t, r.status("stuck").pick("state", "unsavedOn", "dataLoss"), `SUSPENDED  the work since snapshot "`+snapshot)
	equal(t, r.route("stuck", "/count"), ok("3"))
}

package e2e_test

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/roost/roost/test/internal/harness"
)

// awaitQueue returns once so many wait for a free item of pool p.
func (s *server) awaitQueue(length int) {
	s.t.Helper()
	await(s.t, fmt.Sprint(length, " to wait"), func() bool {
		return s.request("roost.cmd.default.pool.acquire", `{"name":"p","owner":"probe"}`).number("queue.length") == length+1
	})
}

func TestALeaseRunsOutAndIsFenced(t *testing.T) {
	s := serve(t)
	s.poolOf("p", "", "p1")
	old := s.lease("p", `"ttl":"50ms",`)
	current := s.lease("p", `"ttl":"1h",`)
	equal(t, current.number("status.fence") > old.number("status.fence"), true)
	equal(t, s.get("/v1/tenants/default/items/p1/history").at("items.2.event.cause"), "EXPIRED")
	for _, verb := range []string{"renew", "release"} {
		late := s.cli("item", verb, "p1", "--fence", old.at("status.fence"))
		contains(t, late.err, "ABORTED", "is leased with fence "+current.at("status.fence"))
	}
	contains(t, s.cli("pool", "acquire", "p", "--wait", "10ms").err, "it has 1 busy, and you are number 1 of 1 in the queue")
	s.awaitQueue(0)
	equal(t, s.cli("item", "release", "p1", "--force").out, "item \"default/p1\" released as free\n")

	equal(t, s.cli("item", "delete", "--yes", "p1").code, 0)
	equal(t, s.cli("item", "create", "p1", "--pool", "p", "--data", `k=a,"b"`).code, 0)
	remade := doc(s.cli("pool", "acquire", "p", "-o", "json").out)
	equal(t, remade.number("item.status.fence") > current.number("status.fence"), true)
	equal(t, remade.at("item.status.userData.k"), `a,"b"`)
}

func TestAServerThatStoodStillGivesHoldersTheirTimeAgain(t *testing.T) {
	s := serve(t, "--outage-after", "1s")
	s.poolOf("p", "", "p1")
	const ttl = 2 * time.Second
	s.lease("p", `"ttl":"1h",`)
	renewed := timeAt(t, s.do("default.item.renew", `{"name":"p1","owner":"me","ttl":"2s"}`), "item.status.touchTime")
	must(t, s.Signal(syscall.SIGSTOP))
	await(t, "the server to stand still", func() bool { return frozen(doc(strconv.Itoa(s.Pid()))) })
	stopped := time.Now()
	await(t, "the lease's time to pass", func() bool { return time.Since(stopped) > ttl })
	resumed := time.Now()
	must(t, s.Signal(syscall.SIGCONT))
	s.awaitPool("p", "phases", `{"free":1}`)
	if stopped.Sub(renewed) >= ttl {
		t.Skip("the machine was so slow that the lease ran out before the outage")
	}
	equal(t, timeAt(t, s.itemStatus("p1"), "touchTime").Sub(resumed) >= ttl-time.Millisecond, true)
}

func TestACallerWhoHangsUpIsGivenNothing(t *testing.T) {
	s := serve(t)
	s.poolOf("p", "", "p1")
	held := s.lease("p", "")
	conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", harness.Addr(s.HTTPURL))
	must(t, err)
	const body = `{"name":"p","owner":"gone","wait":"80s"}`
	_, err = fmt.Fprintf(conn, "POST /v1/commands/default/pool/acquire HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer %s\r\nContent-Length: %d\r\n\r\n%s", s.Token, len(body), body)
	must(t, err)
	s.awaitQueue(1)
	must(t, conn.Close())
	s.awaitQueue(0)
	s.endLease(held)
	equal(t, s.itemStatus("p1").at("state"), "AVAILABLE")
}

// poolRun starts `roost pool run`, and returns a function that waits for its outcome.
func (s *server) poolRun(args ...string) (*os.Process, func() outcome) {
	s.t.Helper()
	var out, errOut strings.Builder
	cmd := exec.CommandContext(s.t.Context(), program("roost"), append([]string{"pool", "run"}, args...)...)
	cmd.Env, cmd.Stdout, cmd.Stderr, cmd.WaitDelay = harness.Environment("ROOST_DATA_DIR="+s.DataDir, "ROOST_TOKEN="+s.Token), &out, &errOut, time.Second
	must(s.t, cmd.Start())
	return cmd.Process, func() outcome {
		_ = cmd.Wait() // the code says
		return outcome{cmd.ProcessState.ExitCode(), out.String(), errOut.String()}
	}
}

func TestPoolRunAlwaysReleases(t *testing.T) {
	s := serve(t)
	equal(t, s.cli("pool", "create", "p", "--items", "p1").code, 0)
	state := func() string { return s.itemStatus("p1").pick("state", "phase") }
	_, end := s.poolRun("p", "--on-failure", "broken", "--", "sh", "-c", `echo "$ITEM_NAME $ITEM_USER_DATA [$ROOST_TOKEN]"; exit 7`)
	got := end()
	equal(t, fmt.Sprint(got.code, " ", got.out), "7 p1 {} []\n")
	equal(t, state(), "AVAILABLE broken")
	equal(t, s.cli("pool", "run", "p", "--phase", "broken", "--", "no-such-program").code, 127)
	equal(t, s.cli("pool", "run", "p", "--wait", "0", "--", "true").code, 125)
	equal(t, s.cli("pool", "run", "p", "--phase", "broken", "--on-failure", "broken", "--", "true").code, 0)
	equal(t, state(), "AVAILABLE free")

	// A second run waits behind the first, and leaves the queue when it is stopped.
	started := filepath.Join(t.TempDir(), "started")
	holder, holderEnd := s.poolRun("p", "--", "sh", "-c", `touch "$0"; exec sleep 80`, started)
	await(t, "the command to start", func() bool { _, err := os.Stat(started); return err == nil })
	waiter, waiterEnd := s.poolRun("p", "--", "true")
	s.awaitQueue(1)
	must(t, waiter.Signal(syscall.SIGTERM))
	equal(t, waiterEnd().code, 125)
	s.awaitQueue(0)
	must(t, holder.Signal(syscall.SIGTERM))
	equal(t, holderEnd().code, 128+int(syscall.SIGTERM))
	equal(t, state(), "AVAILABLE free")
}

func TestPoolRunRenewsAcrossACrashAndStopsWithoutItsLease(t *testing.T) {
	s := serve(t)
	s.poolOf("p", "", "p1")
	_, end := s.poolRun("p", "--ttl", "8s", "--", "sleep", "80")
	s.awaitPool("p", "leased", "1")
	renewals := func() int { return strings.Count(string(s.get("/v1/tenants/default/items/p1/history")), "ItemRenewed") }
	await(t, "a renewal", func() bool { return renewals() > 0 })
	s.Kill()
	s.start()
	before := renewals()
	await(t, "another renewal", func() bool { return renewals() > before })
	s.do("default.item.release", `{"name":"p1","force":true}`)
	s.lease("p", "")
	got := end()
	equal(t, got.code, 125)
	contains(t, got.err, "the lease is lost")
	equal(t, s.itemStatus("p1").at("owner"), "me")
}

func TestPoolRunRenewsInTimeForTheReaper(t *testing.T) {
	s := serve(t)
	s.poolOf("p", `"reaper":{"expire":"8s"}`, "p1")
	done, finish := flagFile(t)
	_, end := s.poolRun("p", "--ttl", "4h", "--", "sh", "-c", awaitFlag(done))
	await(t, "a renewal", func() bool {
		return strings.Contains(string(s.get("/v1/tenants/default/items/p1/history")), "ItemRenewed")
	})
	finish()
	equal(t, end().code, 0)
}

func TestPoolsAndItemsApply(t *testing.T) {
	s := serve(t)
	apply := func(ttl string) string {
		return s.run([]string{"ROOST_DATA_DIR=" + s.DataDir},
			"kind: Item\nmetadata: {name: p1}\nspec: {pool: p}\n---\nkind: Pool\nmetadata: {name: p}\nspec: {leaseTtl: "+ttl+"}\n", program("roost"), "apply", "-f", "-").out
	}
	equal(t, apply("1m"), "pool \"default/p\" created\nitem \"default/p1\" created\n")
	equal(t, apply("2m"), "pool \"default/p\" updated\nitem \"default/p1\" unchanged\n")
	contains(t, s.cli("item", "acquire", "p1", "--owner", "me").out, "p1", "2m0s")
	contains(t, s.cli("pool", "list").out, "busy=1")
	contains(t, s.cli("pool", "reset", "--yes", "p", "--expire", "0").out, "p1", "me")
	equal(t, s.cli("pool", "delete", "--yes", "p").out, "pool \"default/p\" deleted\n")
	equal(t, s.get("/v1/items").at("items"), "[]")
}

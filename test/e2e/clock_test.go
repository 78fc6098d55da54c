package e2e_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/roost/roost/test/internal/harness"
)

const oneDay = 24 * time.Hour

// settableClockBinary is roost with one file replaced, so that a test sets the server's clocks and not the machine's.
var settableClockBinary = sync.OnceValues(func() (string, error) {
	here, err := os.Getwd()
	if err != nil {
		return "", err
	}
	overlay, err := json.Marshal(map[string]map[string]string{"Replace": {
		filepath.Join(here, "../../cmd/roost/internal/server/clocksource.go"): filepath.Join(here, "testdata/clock/clocksource.go"),
	}})
	if err == nil {
		err = os.WriteFile(program("clock-overlay.json"), overlay, 0o600)
	}
	if err == nil {
		err = harness.Build(context.Background(), "cmd/roost", program("roost-clock"), harness.UnderRace(), harness.QuickLink, "-overlay="+program("clock-overlay.json"))
	}
	return program("roost-clock"), err
})

// testClock has the offsets that one server adds to the machine's clocks.
type testClock struct {
	t    *testing.T
	path string

	Wall, Uptime time.Duration
	Boot         int
}

// withTestClock is for a server that is not started.
func (s *server) withTestClock(wrongBy time.Duration) *testClock {
	s.t.Helper()
	binary, err := settableClockBinary()
	must(s.t, err)
	c := &testClock{t: s.t, path: filepath.Join(filepath.Dir(s.DataDir), filepath.Base(s.DataDir)+".clock")}
	s.Binary, s.Env = binary, append(s.Env, "E2E_CLOCK="+c.path)
	c.setWrongBy(wrongBy)
	return c
}

func (c *testClock) save() {
	c.t.Helper()
	text, err := json.Marshal(c)
	must(c.t, err)
	must(c.t, os.WriteFile(c.path+".new", text, 0o600))
	must(c.t, os.Rename(c.path+".new", c.path))
}

func (c *testClock) setWrongBy(offset time.Duration) {
	c.Wall = c.Uptime + offset
	c.save()
}

// sleep lets time pass on both clocks, as a laptop's sleep does.
func (c *testClock) sleep(duration time.Duration) {
	c.Wall, c.Uptime = c.Wall+duration, c.Uptime+duration
	c.save()
}

func (c *testClock) reboot() {
	c.Boot++
	c.save()
}

func serveWithClock(t *testing.T, wrongBy time.Duration) (*server, *testClock) {
	t.Helper()
	t.Parallel()
	s := newServer(t)
	c := s.withTestClock(wrongBy)
	s.start()
	return s, c
}

// logTimeAhead is how far a new commit's time is ahead of this machine's clock, rounded to ten minutes.
func (s *server) logTimeAhead() time.Duration {
	s.t.Helper()
	reply := s.do("default.secret.create", fmt.Sprintf(`{"metadata":{"name":"s%d"},"spec":{"value":"v"}}`, time.Now().UnixNano()))
	logged, err := time.Parse(time.RFC3339Nano, reply.at("secret.metadata.createTime"))
	must(s.t, err)
	return time.Until(logged).Round(10 * time.Minute)
}

func (s *server) leaseNewItem(name, ttl string) {
	s.t.Helper()
	s.succeeds("pool create " + name + " --items " + name)
	s.do("default.pool.acquire", fmt.Sprintf(`{"name":%q,"owner":"me","ttl":%q}`, name, ttl))
}

func (s *server) leaseOwner(name string) string {
	return s.get("/v1/tenants/default/items/" + name).at("status.owner")
}

// startTimers sets a timer of each kind to a second or less. The function that it returns waits for them all.
func (s *server) startTimers() (awaitAll func()) {
	s.t.Helper()
	token := s.token("brief", `"scope":"READ","tenant":"default","ttl":"1s"`)
	s.leaseNewItem("brief", "1s")
	s.actor("mortal", "", program("roost-counter"))
	s.do("default.actor.schedule", `{"name":"mortal","ttl":"1s"}`)
	s.actor("alarm", "", program("roost-counter"))
	s.do("default.actor.schedule", `{"name":"alarm","wake":{"after":"1s"}}`)
	s.do("default.replicaset.create", `{"metadata":{"name":"again"},"spec":{"restartPolicy":"ALWAYS","restartBackoff":{"initial":"0.2s"},"template":{"spec":{"executablePath":"true"}}}}`)
	return func() {
		s.t.Helper()
		await(s.t, "the token to expire", func() bool { return s.get("/v1/tokens/brief").at("status.state") == "EXPIRED" })
		equal(s.t, s.fetch(http.MethodGet, s.HTTPURL+"/v1/tenants/default/actors", "", "Authorization", "Bearer "+token).status, http.StatusUnauthorized)
		await(s.t, "the lease to end", func() bool { return s.leaseOwner("brief") == "" })
		await(s.t, "the actor's time to live to end", func() bool {
			return s.api(http.MethodGet, "/v1/tenants/default/actors/mortal", "").status == http.StatusNotFound
		})
		await(s.t, "the wake time", func() bool { return strings.Contains(s.events("alarm"), "ActorWakeReached") })
		await(s.t, "a restart", func() bool { return s.get("/v1/tenants/default/replicasets/again").number("status.restarts") > 0 })
	}
}

// startLongLived takes a lease and a token of five minutes, and wakes an actor. The function that it
// returns checks that the first two still hold, and that the actor is billed for less than that.
func (s *server) startLongLived() (check func()) {
	s.t.Helper()
	token := s.token("long", `"scope":"READ","tenant":"default","ttl":"300s"`)
	s.leaseNewItem("long", "300s")
	s.actor("billed", "", program("roost-counter"))
	s.reach("resume", "billed")
	return func() {
		s.t.Helper()
		equal(s.t, s.leaseOwner("long"), "me")
		equal(s.t, s.fetch(http.MethodGet, s.HTTPURL+"/v1/tenants/default/actors", "", "Authorization", "Bearer "+token).status, http.StatusOK)
		s.reach("suspend", "billed")
		if usage := doc(s.status("billed").at("usage")); usage.at("awakeTime") == "" || usage.number("awakeSeconds") >= 300 {
			s.t.Fatalf("its usage is %s", usage)
		}
	}
}

func (s *server) awaitServerLog(text string) {
	s.t.Helper()
	await(s.t, "the server to log "+text, func() bool { return strings.Contains(s.Log(), text) })
}

func TestAClockThatJumpsAndIsPutRightChangesNothing(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		by           time.Duration
		during, then string
	}{
		"ahead":  {oneDay, "is 24h0m0s ahead of log time", "jumped back by 24h0m0s"},
		"behind": {-oneDay, "is 24h0m0s behind log time", "jumped forward by 24h0m0s"},
	} {
		t.Run(name, func(t *testing.T) {
			s, clock := serveWithClock(t, 0)
			checkLongLived := s.startLongLived()
			equal(t, strings.Contains(s.cli("status").out, "wall clock"), false)

			clock.setWrongBy(c.by)
			equal(t, s.logTimeAhead(), 0)
			contains(t, s.cli("status").out, c.during)
			s.awaitServerLog("the wall clock has jumped")

			clock.setWrongBy(0)
			s.startTimers()()
			checkLongLived()
			status := s.cli("status").out
			contains(t, status, c.then)
			equal(t, strings.Contains(status, "log time"), false)
		})
	}
}

func TestARestartDuringAJumpKeepsLogTime(t *testing.T) {
	s, clock := serveWithClock(t, 0)
	checkLongLived := s.startLongLived()
	clock.setWrongBy(oneDay)
	s.stop()
	s.start()
	equal(t, s.logTimeAhead(), 0)
	s.startTimers()()
	checkLongLived()
}

// Log time stays a day off this machine's clock, so a timer that went by that clock would be a day early or late.
func TestTimersRunOnAServerThatStartedWithAWrongClock(t *testing.T) {
	t.Parallel()
	for name, by := range map[string]time.Duration{"ahead": oneDay, "behind": -oneDay} {
		t.Run(name, func(t *testing.T) {
			s, clock := serveWithClock(t, by)
			checkLongLived := s.startLongLived()
			clock.setWrongBy(0)
			s.startTimers()()
			checkLongLived()
			equal(t, s.logTimeAhead(), by)
		})
	}
}

func TestTimersRunOnALogThatIsAheadAfterABoot(t *testing.T) {
	s, clock := serveWithClock(t, oneDay)
	s.actor("dated", "", program("roost-counter"))
	s.stop()
	clock.setWrongBy(0)
	clock.reboot()
	s.start()
	s.startTimers()()
	s.awaitServerLog("the wall clock differs from log time")
	contains(t, s.cli("status").out, "behind log time")

	// A caller's time is by the wall clock, though log time has passed it.
	reply := s.do("default.actor.schedule", fmt.Sprintf(`{"name":"dated","wake":{"at":%q}}`, time.Now().Add(time.Hour).Format(time.RFC3339)))
	due, err := time.Parse(time.RFC3339Nano, reply.at("actor.status.wakeTime"))
	must(t, err)
	equal(t, time.Until(due).Round(10*time.Minute), oneDay+time.Hour)
}

func TestLogTimeStepsToAClockThatStaysAhead(t *testing.T) {
	s, clock := serveWithClock(t, -oneDay)
	s.leaseNewItem("held", "2h")
	s.actor("billed", "", program("roost-counter"))
	s.reach("resume", "billed")
	s.token("daily", `"scope":"READ","tenant":"default","ttl":"12h"`)
	clock.setWrongBy(0)
	s.awaitServerLog("the wall clock has jumped")

	clock.sleep(time.Hour)
	await(t, "the token to expire", func() bool { return s.get("/v1/tokens/daily").at("status.state") == "EXPIRED" })
	equal(t, s.logTimeAhead(), time.Hour)
	s.reach("suspend", "billed")
	equal(t, (time.Duration(s.status("billed").number("usage.awakeSeconds")) * time.Second).Round(10*time.Minute), time.Hour)
	s.leaseNewItem("brief", "1s")
	await(t, "a new lease to end", func() bool { return s.leaseOwner("brief") == "" })
	equal(t, s.leaseOwner("held"), "me")
}

func TestAFailoverToAServerWithAWrongClockKeepsLogTime(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 3)
	clocks := map[*server]*testClock{}
	for _, s := range c.all {
		clocks[s] = s.withTestClock(0)
	}
	c.start()
	writer, followers := c.roles()
	for _, s := range followers {
		s.stop()
		clocks[s].setWrongBy(oneDay)
		clocks[s].reboot()
		s.start()
	}
	token := writer.token("long", `"scope":"READ","tenant":"default","ttl":"300s"`)
	writer.Kill()
	next, _ := c.roles()
	await(t, "the new writer to take the token", func() bool {
		return next.fetch(http.MethodGet, next.HTTPURL+"/v1/tenants/default/actors", "", "Authorization", "Bearer "+token).status == http.StatusOK
	})
	equal(t, next.logTimeAhead(), 0)
	contains(t, next.cli("status").out, "ahead of log time")
}

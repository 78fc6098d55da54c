package e2e_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/roost/roost/commands/client"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/test/internal/harness"
)

type cluster struct {
	*harness.Cluster
	t   *testing.T
	all []*server
}

// newCluster returns one that is not started. Its servers' logs are checked when the test ends.
func newCluster(t *testing.T, size int, flags ...string) *cluster {
	t.Helper()
	inner, err := harness.NewCluster(program("roost"), t.TempDir(), slices.Repeat([]string{"127.0.0.1"}, size), flags...)
	must(t, err)
	c := &cluster{Cluster: inner, t: t}
	for _, s := range inner.Servers {
		c.all = append(c.all, &server{Server: s, t: t})
	}
	t.Cleanup(func() {
		var stops sync.WaitGroup
		for _, s := range inner.Servers {
			stops.Go(func() {
				if err := s.Stop(); err != nil || t.Failed() || strings.Contains(s.Log(), "DATA RACE") || strings.Contains(s.Log(), "panic") {
					t.Errorf("at the end: %v\nthe server's log:\n%s", err, s.Log())
				}
			})
		}
		stops.Wait()
	})
	return c
}

// calm is for a test that needs no election, so that a busy machine causes none.
var calm = []string{"--election-timeout", "4s", "--failover-wait", "30s"}

func (c *cluster) start() {
	c.t.Helper()
	must(c.t, c.Start(c.t.Context()))
	for _, s := range c.all {
		s.conn = s.connect()
	}
}

// roles waits until the servers that run agree on a writer among them.
func (c *cluster) roles() (writer *server, followers []*server) {
	c.t.Helper()
	await(c.t, "one writer", func() bool {
		writer, followers = nil, nil
		named := map[string]bool{}
		for i, s := range c.all {
			if !s.Running() {
				continue
			}
			name := s.get("/v1/status").at("writer")
			if named[name] = true; name == fmt.Sprint("s", i) {
				writer = s
			} else {
				followers = append(followers, s)
			}
		}
		return len(named) == 1 && writer != nil
	})
	return writer, followers
}

// client starts with one of the servers, and uses NATS or only HTTP.
func (c *cluster) client(first int, overNATS bool) *client.Client {
	c.t.Helper()
	config := client.Config{HTTPURL: c.URLs(first, harness.HTTPURL), Token: c.all[0].Token, Timeout: harness.Timeout}
	if overNATS {
		config.NATSURL = c.all[first].NATSURL // it hears of the others from that one
	}
	connected, err := client.Connect(c.t.Context(), config)
	must(c.t, err)
	c.t.Cleanup(connected.Close)
	return connected
}

func (c *cluster) worker(name string) *worker {
	c.t.Helper()
	w := c.all[0].newWorker(name)
	w.Env = []string{"ROOST_HTTP_URL=" + c.URLs(0, harness.HTTPURL)}
	w.start()
	return w
}

// insist sends a command under one id until its outcome is known, as a caller must amid elections.
func (s *server) insist(path, body string) (reply doc) {
	s.t.Helper()
	await(s.t, path+" to be answered", func() bool {
		answer := s.api(http.MethodPost, "/v1/commands/"+path, body, "Roost-Command-Id", fmt.Sprintf("%x", v1.TokenHash(path+body))[14:78])
		reply = answer.body
		return answer.err == nil && answer.status != http.StatusServiceUnavailable
	})
	return reply
}

// read is get amid elections.
func (s *server) read(path string) (found doc) {
	s.t.Helper()
	await(s.t, path+" to be answered", func() bool {
		answer := s.api(http.MethodGet, path, "")
		found = answer.body
		return answer.err == nil && answer.status != http.StatusServiceUnavailable
	})
	return found
}

// openWatch returns a function that reads a watch, which is open by then, until the server ends it.
func (s *server) openWatch() func() string {
	s.t.Helper()
	ctx, cancel := context.WithTimeout(s.t.Context(), harness.Timeout)
	s.t.Cleanup(cancel)
	var reply *http.Response
	await(s.t, "a watch to open", func() bool {
		var err error
		reply, err = open(ctx, http.MethodGet, s.HTTPURL+"/v1/watch", nil, "Authorization", "Bearer "+s.Token) //nolint:bodyclose // the function does
		must(s.t, err)
		if reply.StatusCode == http.StatusOK {
			return true
		}
		must(s.t, reply.Body.Close())
		return false
	})
	return func() string {
		text, err := io.ReadAll(reply.Body)
		must(s.t, errors.Join(err, reply.Body.Close()))
		return string(text)
	}
}

func TestAnyServerOfAClusterServesEveryEndpoint(t *testing.T) {
	t.Parallel()
	config := filepath.Join(t.TempDir(), "boskos.yaml")
	must(t, os.WriteFile(config, []byte("resources: [{type: p, names: [only]}]"), 0o600))
	c := newCluster(t, 3, append([]string{"--boskos-config", config}, calm...)...)
	var ranches []*ranch
	for _, s := range c.all {
		addr, err := harness.FreeAddr()
		must(t, err)
		s.Flags, ranches = append(s.Flags, "--boskos-addr", addr), append(ranches, &ranch{server: s, url: "http://" + addr})
	}
	c.start()
	writer, followers := c.roles()

	// What one server has acknowledged, the next one knows, though each is asked at once.
	followers[0].tenant("acme", `"trusted":true`)
	token := followers[1].token("acme", `"tenant":"acme","scope":"WRITE"`)
	var holders []*server
	var subscriptions []*nats.Subscription
	for _, s := range c.all {
		holder := s.as(token)
		subscription, err := holder.conn.SubscribeSync("roost.changes.acme.actor.>")
		must(t, err)
		must(t, holder.conn.Flush())
		// Interest in everything must not carry a command to a second server.
		_, err = s.conn.Subscribe(">", func(*nats.Msg) {})
		must(t, err)
		holders, subscriptions = append(holders, holder), append(subscriptions, subscription)
	}
	followers[0].do("acme.secret.create", `{"metadata":{"name":"key"},"spec":{"value":"battery staple"}}`)
	holders[0].do("acme.template.create", `{"metadata":{"name":"t"},"spec":{"executable":`+spec(`"env":[{"name":"KEY","secret":"key"}],`, program("guest"))+`}}`)
	for i := range 9 {
		name, here, there := fmt.Sprint("a", i), holders[i%3], holders[(i+1)%3]
		position := here.do("acme.actor.create", createBody(name, "t")).at("position")
		equal(t, there.request("roost.query.acme.actor.get", `{"name":"`+name+`"}`).at("metadata.name"), name)
		equal(t, there.request("roost.cmd.acme.actor.create", createBody(name, "t")).at("error.code"), "ALREADY_EXISTS")
		equal(t, there.get("/v1/tenants/acme/actors/"+name+"/history").at("items.0.position"), position)
		equal(t, there.request("roost.cmd.default.actor.create", createBody(name, "t")).at("error.code"), "PERMISSION_DENIED")
		c.all[i%3].do("_.tenant.create", `{"metadata":{"name":"once`+name+`"}}`)
	}
	for _, subscription := range subscriptions {
		for i := range 9 {
			change, err := subscription.NextMsg(harness.Timeout)
			must(t, err)
			equal(t, doc(change.Data).at("name")+" "+doc(change.Data).at("principal"), fmt.Sprint("a", i, " token:acme"))
		}
	}
	equal(t, metricIn(string(writer.get("/metrics")), `roost_commands_total{code="ALREADY_EXISTS",kind="tenant",verb="create"}`), 0)

	// Each router reaches the one program, on whichever server's worker it woke, and after it has moved.
	for i := range 6 {
		s := c.all[i%3]
		call := func(path string) response {
			return s.fetch(http.MethodPost, s.RouterURL+path, "", "Roost-Actor", "acme/a0", "Roost-Token", token)
		}
		equal(t, call("/count"), ok(fmt.Sprint(i+1)))
		contains(t, call("/").body.at("Env"), "KEY=battery staple")
		if i == 2 {
			s.do("_.worker.drain", `{"name":"`+s.get("/v1/tenants/acme/actors/a0").at("status.worker")+`","wait":"80s"}`)
		}
	}
	for i, r := range ranches {
		equal(t, r.take("p"), "only")
		equal(t, ranches[(i+1)%3].phases("p"), `{"busy":1}`)
		equal(t, ranches[(i+2)%3].post("/acquire?state=free&dest=busy&type=p&owner=you").status, http.StatusNotFound)
		ranches[(i+1)%3].giveBack("only", "me", "free")
	}

	writer.do("_.token.revoke", `{"name":"acme"}`)
	for _, holder := range holders {
		equal(t, holder.api(http.MethodGet, "/v1/tenants/acme/actors", "").status/100 != 2, true)
		await(t, "the connection to end", holder.conn.IsClosed)
	}
	for _, s := range c.all {
		contains(t, s.cli("admin", "verify").out, "ok:")
		contains(t, s.cli("status").out, "WRITER", "FOLLOWER", "GiB", "DRAINED")
		equal(t, len(holdersOf(t, filepath.Join(s.DataDir, "nats"), "battery staple")), 0)
		equal(t, strings.Contains(s.Log(), `"level":"error"`), false)
	}
}

func TestAwakeActorsServeWhileThereIsNoWriter(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 3, "--slots", "0", "--failover-wait", "2s", "--worker-lease", "10m", "--lease-grace", "10m", "--watch-keepalive", "2s")
	c.start()
	w := c.worker("w")
	writer, followers := c.roles()
	survivor := followers[0]
	survivor.insist("default/template/create", `{"metadata":{"name":"t"},"spec":{"access":"PUBLIC","executable":`+spec("", program("guest"))+`}}`)
	survivor.insist("default/actor/create", createBody("a", "t"))
	survivor.insist("default/actor/resume", `{"name":"a","wait":"80s"}`)
	equal(t, survivor.route("a", "/count"), ok("1"))
	attempt := survivor.read("/v1/tenants/default/actors/a").at("status.attempt")

	survivor.insist("default/pool/create", `{"metadata":{"name":"p"},"spec":{}}`)
	survivor.insist("default/item/create", `{"metadata":{"name":"i"},"spec":{"pool":"p"}}`)
	const token = "the text of a tenant's token"
	equal(t, survivor.insist("_/token/create", `{"metadata":{"name":"k"},"spec":{"tenant":"default","scope":"WRITE","hash":"`+v1.TokenHash(token)+`"}}`).at("error"), "")
	survivor.read("/v1/tokens/k")
	watched := survivor.openWatch()
	const ttl = 5 * time.Second
	equal(t, survivor.insist("default/pool/acquire", `{"name":"p","owner":"me","ttl":"`+ttl.String()+`"}`).at("item.status.owner"), "me")
	writer.Kill()
	followers[1].Kill()
	await(t, "the survivor to notice", func() bool { return survivor.get("/v1/status").at("writer") == "" })
	equal(t, survivor.route("a", "/count"), ok("2"))
	equal(t, survivor.get("/v1/tenants/default/actors/a?stale=true").at("status.state"), "RUNNING")
	equal(t, survivor.request("roost.query.default.actor.list", `{"stale":true}`).at("items.0.metadata.name"), "a")
	contains(t, survivor.api(http.MethodGet, "/v1/tenants/default/actors/a", "").body.at("error.message"), "no writer", "stale=true")
	contains(t, survivor.request("roost.cmd.default.actor.create", createBody("b", "t")).at("error.message"), "no writer", "not applied")
	equal(t, survivor.fetch(http.MethodGet, survivor.HTTPURL+"/readyz", "").status, http.StatusServiceUnavailable)
	contains(t, watched(), "event: error", "UNAVAILABLE", "lost touch")
	asHolder := func(path string) doc {
		return survivor.fetch(http.MethodGet, survivor.HTTPURL+"/v1/tenants/default/actors/"+path, "", "Authorization", "Bearer "+token).body
	}
	equal(t, asHolder("a?stale=true").at("status.state"), "RUNNING")
	contains(t, asHolder("a/files?path=count&stale=true").at("error.message"), "no writer")
	status := survivor.cli("status")
	equal(t, status.code != 0 && strings.Count(status.out, "UNREACHABLE") == 2, true)

	joins, restarted := w.Joins(), time.Now()
	c.start()
	await(t, "the worker to join again", func() bool { return w.Joins() > joins })
	equal(t, writer.route("a", "/count"), ok("3"))
	equal(t, writer.read("/v1/tenants/default/actors/a").at("status.attempt"), attempt)
	equal(t, writer.read("/v1/tenants/default/actors/b").at("error.code"), "NOT_FOUND")
	equal(t, strings.Contains(string(writer.read("/v1/workers/w/history")), "WorkerLost"), false)
	await(t, "the lease to run out", func() bool { return writer.read("/v1/tenants/default/items/i").at("status.owner") == "" })
	ended, err := time.Parse(time.RFC3339, writer.read("/v1/tenants/default/items/i").at("status.touchTime"))
	must(t, err)
	equal(t, ended.After(restarted.Add(ttl)), true)
}

func TestADeposedWriterAnswersNothingFromItsOldViews(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 5, "--slots", "0")
	c.start()
	old, followers := c.roles()
	old.insist("_/tenant/create", `{"metadata":{"name":"gone"},"wait":"80s"}`)
	must(t, old.Signal(syscall.SIGSTOP))
	followers[0].Kill()
	equal(t, followers[1].insist("_/tenant/create", `{"metadata":{"name":"new"}}`).at("error"), "")
	equal(t, followers[1].insist("_/tenant/delete", `{"name":"gone","wait":"80s"}`).at("error"), "")

	// These are in its sockets when it goes on, still taking itself for the writer.
	replies, err := old.conn.SubscribeSync("replies.*")
	must(t, err)
	must(t, old.conn.PublishRequest("roost.query._.tenant.get", "replies.read", []byte(`{"name":"new"}`)))
	must(t, old.conn.PublishRequest("roost.cmd._.tenant.create", "replies.refusal", []byte(`{"metadata":{"name":"gone"}}`)))
	must(t, old.Signal(syscall.SIGCONT))
	for range 2 {
		reply, err := replies.NextMsg(harness.Timeout)
		must(t, err)
		if code := doc(reply.Data).at("error.code"); code != "" && code != "UNAVAILABLE" {
			t.Fatalf("%s: %s", reply.Subject, reply.Data)
		}
	}
	equal(t, old.read("/v1/tenants/new").at("metadata.name"), "new")
}

func TestARollingRestartAndAnEmptyServerFailNoCall(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 3, "--slots", "0")
	c.start()
	c.all[0].insist("default/template/create", `{"metadata":{"name":"t"},"spec":{"executable":{"executablePath":"true"}}}`)
	ctx, stop := context.WithCancel(t.Context())
	var (
		load  sync.WaitGroup
		calls atomic.Int64
	)
	defer load.Wait()
	defer stop()
	for i := range 4 {
		caller := c.client(i%3, i%2 == 0)
		load.Go(func() {
			for n := 0; ctx.Err() == nil; n++ {
				name := fmt.Sprint("a", i, "-", n)
				_, err := caller.CreateActor(t.Context(), "default", actorRequest(name))
				if err == nil {
					_, err = client.Get[*v1.Actor](t.Context(), caller, "default", name)
				}
				if err != nil {
					t.Error(err)
					return
				}
				calls.Add(1)
			}
		})
	}
	busy := func() {
		goal := calls.Load() + 20
		await(t, "more calls", func() bool { return calls.Load() > goal || t.Failed() })
	}
	for _, s := range c.all {
		busy()
		s.stop()
		busy()
		s.start()
	}
	writer, _ := c.roles()
	writer.Kill()
	must(t, os.RemoveAll(writer.DataDir))
	busy()
	writer.start()
	// With another gone, nothing commits without the new copy.
	other := c.all[(slices.Index(c.all, writer)+1)%3]
	contains(t, string(writer.insist("_/tenant/create", `{"metadata":{"name":"late"}}`)), "position")
	await(t, "the empty server to have the log", func() bool { return strings.Contains(writer.cli("admin", "verify").out, "ok:") })
	other.Kill()
	busy()
	stop()
	load.Wait()
	total := 0
	for page, err := range client.List[*v1.Actor](t.Context(), c.client(slices.Index(c.all, writer), true), "default", nil) {
		must(t, err)
		total += len(page.Items)
	}
	equal(t, total, int(calls.Load()))
	contains(t, c.all[0].Log()+c.all[1].Log()+c.all[2].Log(), "the server is handing over")
}

func TestAServerRefusesWhatWouldMixOrLoseLogs(t *testing.T) {
	t.Parallel()
	ours, twin, alone := newCluster(t, 3, "--slots", "0"), newCluster(t, 3, "--slots", "0"), newServer(t)
	secret, err := os.ReadFile(ours.SecretFile)
	must(t, err)
	must(t, os.WriteFile(twin.SecretFile, append([]byte("\ufeff"), strings.ReplaceAll(string(secret), "\n", "\r\n")...), 0o600))
	twin.start()
	for _, s := range twin.all {
		s.Kill()
	}
	alone.start()
	alone.stop()
	ours.start()
	equal(t, twin.all[0].Token, ours.all[0].Token)
	s := ours.all[0]
	s.Kill()
	otherSecret, short := filepath.Join(t.TempDir(), "other"), filepath.Join(t.TempDir(), "short")
	must(t, os.WriteFile(otherSecret, []byte(strings.Repeat("x", 40)), 0o600))
	must(t, os.WriteFile(short, []byte("hunter2"), 0o600))
	listeners := []string{"serve", "--nats-addr", "127.0.0.1:0", "--http-addr", "127.0.0.1:0", "--router-addr", "127.0.0.1:0"}
	for want, flags := range map[string][]string{
		"belong to different clusters":       {"--data-dir", twin.all[0].DataDir},
		`belongs to server "s1", not "s0"`:   {"--data-dir", twin.all[1].DataDir},
		"a server without a cluster":         {"--data-dir", alone.DataDir},
		"belongs to another cluster":         {"--cluster-secret-file", otherSecret},
		"32 characters or more":              {"--cluster-secret-file", short},
		"would take its actors' snapshots":   {"--snapshot-store", ""},
		"a cluster has three":                {"--cluster", "s0=127.0.0.1:1,s1=127.0.0.1:11"},
		"would share a port":                 {"--cluster", "s0=127.0.0.1:1,s1=127.0.0.1:2,s2=127.0.0.1:21"},
		"must be one of the names in --clus": {"--cluster-name", "s9"},
	} {
		refused := s.cli(slices.Concat(listeners, s.Flags, flags)...)
		equal(t, refused.code != 0, true)
		contains(t, refused.err, want)
	}
	contains(t, s.cli(listeners...).err, "start it with its --cluster flags")
	contains(t, s.cli("admin", "rebuild").err, "belongs to a cluster")
	s.start()
}

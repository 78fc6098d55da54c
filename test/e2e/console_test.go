package e2e_test

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func (s *server) ticket() string {
	s.t.Helper()
	reply := s.api(http.MethodPost, "/v1/console/tickets", "")
	equal(s.t, reply.status, http.StatusOK)
	return reply.body.at("secret")
}

func (s *server) redeem(ticket string) response {
	return s.fetch(http.MethodPost, s.HTTPURL+"/v1/console/session", "", "Authorization", "Bearer "+ticket)
}

// session is the server as a browser sees it that the caller has signed in.
func (s *server) session() *server {
	s.t.Helper()
	reply := s.redeem(s.ticket())
	equal(s.t, reply.status, http.StatusOK)
	return s.as(reply.body.at("secret"))
}

func (s *server) statusOf(path string) int { return s.api(http.MethodGet, path, "").status }

func TestConsoleLinkWorksOnceAndHoldsNoToken(t *testing.T) {
	s := serve(t)
	seen, browser := filepath.Join(t.TempDir(), "seen"), filepath.Join(t.TempDir(), "browser")
	must(t, os.WriteFile(browser, fmt.Appendf(nil, "#!/bin/sh\n{ echo \"$1\"; env; } >'%[1]s.new' && mv '%[1]s.new' '%[1]s'\n", seen), 0o700))
	ui := func(browser string) outcome {
		return s.run([]string{"ROOST_HTTP_URL=" + s.HTTPURL, "ROOST_TOKEN=" + s.Token, "DISPLAY=", "WAYLAND_DISPLAY=", "BROWSER=" + browser}, "", program("roost"), "ui")
	}
	opened := ui(browser)
	equal(t, opened.code, 0)
	equal(t, opened.out, "")
	var given []byte
	await(t, "the browser", func() bool { given, _ = os.ReadFile(seen); return given != nil })
	link, _, _ := strings.Cut(string(given), "\n")
	for _, link := range []string{link, ui("").out, ui("false").out} {
		ticket, found := strings.CutPrefix(strings.TrimSpace(link), s.HTTPURL+"/ui/#/?ticket=")
		equal(t, found && !strings.Contains(link+string(given), s.Token), true)
		equal(t, s.as(ticket).statusOf("/v1/actors"), http.StatusUnauthorized)
		statuses := make(chan int)
		for range 4 {
			go func() { statuses <- s.redeem(ticket).status }()
		}
		equal(t, <-statuses+<-statuses+<-statuses+<-statuses, http.StatusOK+3*http.StatusUnauthorized)
	}

	page, err := open(t.Context(), http.MethodGet, s.HTTPURL+"/", nil, "Accept", "text/html")
	must(t, err)
	must(t, page.Body.Close())
	contains(t, page.Header.Get("Content-Security-Policy"), "default-src 'none'", "frame-ancestors 'none'", "trusted-types 'none'")

	// A session lasts through a restart, but not beyond the admin's token or its own time.
	session := s.session()
	equal(t, s.redeem(session.Token).status, http.StatusUnauthorized)
	s.stop()
	s.start()
	equal(t, session.get("/v1/console/viewer").at("principal"), "admin")
	s.stop()
	s.Token, s.Env, s.Flags = "another", []string{"ROOST_TOKEN=another"}, []string{"--console-session-ttl=1ms", "--console-link-ttl=1h"}
	s.start()
	equal(t, session.statusOf("/v1/console/viewer"), http.StatusUnauthorized)
	brief := s.session()
	await(t, "the session's end", func() bool { return brief.statusOf("/v1/console/viewer") == http.StatusUnauthorized })
	s.stop()
	s.Flags = []string{"--console-link-ttl=1ms"}
	s.start()
	ticket := s.ticket()
	await(t, "the brief ones to be cleared away", func() bool { return len(s.get("/v1/tokens").each("metadata.name")) == 4 })
	contains(t, s.redeem(ticket).body.at("error.message"), "roost ui")
}

func TestConsoleSessionHasAtMostItsOpenersRights(t *testing.T) {
	s := serve(t)
	s.tenant("acme", "")
	s.actor("theirs", "", program("roost-counter"))
	s.do("acme.template.create", fmt.Sprintf(`{"metadata":{"name":"c"},"spec":{"executable":%s}}`, spec("", program("roost-counter"))))
	s.do("acme.actor.create", createBody("own", "c"))
	s.do("default.pool.create", `{"metadata":{"name":"p"}}`)
	admin, writer := s.session(), s.as(s.token("w", `"scope":"WRITE","tenant":"acme"`)).session()
	reader := s.as(s.token("r", `"scope":"READ","tenant":"acme"`)).session()
	leaser := s.as(s.token("l", `"scope":"LEASE","tenant":"default","names":["p"]`))
	equal(t, leaser.api(http.MethodPost, "/v1/console/tickets", "").status, http.StatusForbidden)
	equal(t, leaser.statusOf("/v1/console/tenants/default/pools/p/use"), http.StatusForbidden)

	for _, path := range []string{
		"census?tenant=default", "activity?tenant=default", "operations?tenant=default", "workers", "workers/local/actors",
		"tenants/default/actors/theirs/lineage", "tenants/default/pools/p/use", "tenants/default/pools/p/items/static",
	} {
		equal(t, fmt.Sprint(path, admin.statusOf("/v1/console/"+path), writer.statusOf("/v1/console/"+path)), fmt.Sprint(path, http.StatusOK, http.StatusForbidden))
	}
	equal(t, writer.get("/v1/console/census").at("counts"), `[{"kind":"actor","state":"SUSPENDED","count":1},{"kind":"template","state":"READY","count":1}]`)
	equal(t, fmt.Sprint(writer.get("/v1/console/operations").each("spec.tenant")), "[acme]")
	equal(t, fmt.Sprint(admin.get("/v1/console/operations").each("spec.tenant")), "[acme default]")

	const resume = "/v1/commands/acme/actor/resume"
	equal(t, reader.api(http.MethodPost, resume, `{"name":"own"}`).status, http.StatusForbidden)
	equal(t, writer.api(http.MethodPost, resume, `{"name":"own","wait":"80s"}`).status, http.StatusOK)
	equal(t, s.get("/v1/tenants/acme/actors/own/history").at("items.1.principal"), "token:w")
	for _, path := range []string{"/v1/console/tickets", "/v1/commands/_/token/create", "/v1/commands/acme/executable/create", "/v1/commands/acme/actor/delete"} {
		equal(t, admin.api(http.MethodPost, path, "{}").status, http.StatusForbidden)
	}
	for _, path := range []string{"/v1/tokens", "/v1/tenants/acme/secrets", "/v1/tenants/acme%2Fsecrets", "/v1/tenants/_%2ftokens", "/v1/tenants/acme/actors/own/attach", "/metrics"} {
		equal(t, admin.statusOf(path), http.StatusForbidden)
	}
	equal(t, admin.conn, nil)
	equal(t, s.fetch(http.MethodGet, s.RouterURL, "", "Roost-Actor", "acme/own", "Roost-Token", admin.Token).status, http.StatusUnauthorized)
	contains(t, s.request("roost.cmd._.token.create", `{"metadata":{"name":"x"},"spec":{"scope":"CONSOLE"}}`).at("error.message"), "roost ui")

	// Its watch ends with its opener, and with itself.
	for session, end := range map[*server]func(){
		writer: func() { s.do("_.token.revoke", `{"name":"w"}`) },
		admin:  func() { equal(t, admin.api(http.MethodDelete, "/v1/console/session", "").status, http.StatusOK) },
	} {
		watch, err := open(t.Context(), http.MethodGet, s.HTTPURL+"/v1/watch", nil, "Authorization", "Bearer "+session.Token)
		must(t, err)
		equal(t, watch.StatusCode, http.StatusOK)
		end()
		_, err = io.Copy(io.Discard, watch.Body)
		must(t, err)
		must(t, watch.Body.Close())
		equal(t, session.statusOf("/v1/console/viewer"), http.StatusUnauthorized)
	}
	for range 32 {
		s.ticket()
	}
	equal(t, s.api(http.MethodPost, "/v1/console/tickets", "").status, http.StatusTooManyRequests)
}

// Only the writer's server has the queues, and a ticket may be made, redeemed and used on three servers.
func TestConsoleOnAServerThatIsNotTheWriter(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 3, calm...)
	c.start()
	writer, followers := c.roles()
	session := followers[0].as(followers[1].redeem(followers[0].ticket()).body.at("secret"))
	writer.poolOf("p", "", "only")
	writer.lease("p", "")
	must(t, writer.conn.PublishRequest("roost.cmd.default.pool.acquire", writer.conn.NewInbox(), []byte(`{"name":"p","owner":"next","wait":"80s"}`)))
	await(t, "the holder and the waiter", func() bool {
		return session.get("/v1/console/tenants/default/pools/p/use").pick("held.0.status.owner", "queue.0.owner") == "me next"
	})

	writer.actorOf("a", "", shell("", "echo awake; exec "+program("guest")))
	equal(t, session.api(http.MethodPost, "/v1/commands/default/actor/resume", `{"name":"a","wait":"80s"}`).body.at("actor.status.state"), "RUNNING")
	await(t, "its log", func() bool {
		return strings.Contains(string(session.get("/v1/tenants/default/actors/a/logs")), "awake")
	})
	equal(t, session.get("/v1/console/activity").at("wakes.count"), "1")

	equal(t, session.api(http.MethodDelete, "/v1/console/session", "").status, http.StatusOK)
	equal(t, session.statusOf("/v1/console/viewer"), http.StatusUnauthorized)
	equal(t, writer.as(session.Token).statusOf("/v1/console/viewer"), http.StatusUnauthorized)
}

func TestSearchByTheStartOfAName(t *testing.T) {
	s := serve(t)
	for tenant, actors := range map[string]string{"a": "db web web-1 wf", "b": "app", "c": "web-2 zoo", "d": "zoo"} {
		s.tenant(tenant, "")
		s.do(tenant+".template.create", fmt.Sprintf(`{"metadata":{"name":"c"},"spec":{"executable":%s}}`, spec("", program("roost-counter"))))
		for name := range strings.FieldsSeq(actors) {
			s.do(tenant+".actor.create", createBody(name, "c"))
		}
	}
	s.do("c.actor.resume", `{"name":"web-2","wait":"80s"}`)
	for query, want := range map[string]string{
		"actors?namePrefix=web": "web web-1 web-2", "actors?namePrefix=web-": "web-1 web-2", "tenants/a/actors?namePrefix=w": "web web-1 wf",
		"actors?namePrefix=web&state=RUNNING": "web-2", "actors?namePrefix=web&state=SUSPENDED": "web web-1", "tenants?namePrefix=d": "d default",
		"actors?namePrefix=eb": "", "actors?namePrefix=web%00": "",
	} {
		var found []string
		for page := s.get("/v1/" + query + "&pageSize=1"); ; page = s.get("/v1/" + query + "&pageSize=1&pageToken=" + page.at("nextPageToken")) {
			if found = append(found, page.each("metadata.name")...); page.at("nextPageToken") == "" {
				break
			}
		}
		equal(t, query+" "+strings.Join(found, " "), query+" "+want)
	}
	equal(t, s.statusOf("/v1/actors?namePrefix=%FF"), http.StatusBadRequest)
}

func TestConsoleFiguresFollowFromTheLog(t *testing.T) {
	s := serve(t)
	s.tenant("acme", "")
	s.do("acme.template.create", fmt.Sprintf(`{"metadata":{"name":"c"},"spec":{"executable":%s}}`, spec("", "sh", "-c", "sleep 0.2; exec "+program("roost-counter"))))
	s.do("acme.actor.create", createBody("root", "c"))
	s.do("acme.actor.resume", `{"name":"root","wait":"80s"}`)
	snapshot := s.do("acme.actor.suspend", `{"name":"root","wait":"80s"}`).at("actor.status.latestSnapshot")
	s.do("acme.tag.create", fmt.Sprintf(`{"metadata":{"name":"v1"},"spec":{"snapshot":%q,"scope":"TENANT"}}`, snapshot))
	s.do("acme.actor.create", `{"metadata":{"name":"clone"},"spec":{"template":"c","sourceTag":{"name":"v1"}}}`)
	s.do("acme.actor.fork", `{"name":"leaf","from":"clone"}`)

	// Seven commands, of which the resume and the suspend log two events each, and one wake.
	figures := func() (commands int, wakes doc) {
		activity := s.get("/v1/console/activity?tenant=acme")
		for _, count := range doc(`{"items":` + activity.at("points") + `}`).each("commands") {
			commands += doc(`{"n":"` + count + `"}`).number("n")
		}
		return commands, doc(activity.at("wakes"))
	}
	commands, wakes := figures()
	equal(t, commands, 7)
	equal(t, wakes.at("count"), "1")
	equal(t, wakes.at("max") >= "0.2", true)
	s.stop()
	equal(t, s.cli("admin", "rebuild").code, 0)
	s.start()
	commandsAfter, wakesAfter := figures()
	equal(t, fmt.Sprint(commandsAfter, wakesAfter), fmt.Sprint(commands, wakes))
	equal(t, s.api(http.MethodGet, "/v1/console/activity?span=2h", "").body.at("error.fields.0.path"), "span")

	lineage := func(name string) doc { return s.get("/v1/console/tenants/acme/actors/" + name + "/lineage") }
	root := lineage("root")
	equal(t, root.at("snapshots.0.snapshot.metadata.name")+root.at("snapshots.0.tags"), snapshot+`["v1"]`)
	equal(t, root.at("forks.0.name")+root.at("forks.0.origin.snapshot")+root.at("forks.0.forks")+root.at("forks.1"), "clone"+snapshot+"1")
	equal(t, lineage("leaf").at("ancestors.1.state"), "SUSPENDED")
	// Another actor of its name is no parent.
	s.do("acme.actor.delete", `{"name":"root","wait":"80s"}`)
	s.do("acme.actor.create", createBody("root", "c"))
	equal(t, lineage("leaf").at("ancestors.1"), `{"name":"root"}`)
	equal(t, lineage("root").at("forks"), "[]")

	s.do("_.tenant.delete", `{"name":"acme","cascade":true,"wait":"80s"}`)
	s.tenant("acme", "")
	commands, wakes = figures()
	equal(t, commands, 0)
	equal(t, wakes, "")
	equal(t, s.cli("admin", "verify").code, 0)
}

package e2e_test

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/roost/roost/test/internal/harness"
)

func TestEveryEndpointNeedsTheToken(t *testing.T) {
	s := serve(t)
	for _, token := range []string{"", "wrong"} {
		if _, err := nats.Connect(s.NATSURL, nats.Token(token), nats.Timeout(harness.Timeout)); !errors.Is(err, nats.ErrAuthorization) {
			t.Errorf("NATS with the token %q: %v", token, err)
		}
		for _, path := range []string{"/v1/tenants", "/v1/watch", "/v1/commands/_/tenant/create", "/v1/admin/verify", "/metrics", "/debug/pprof/", "/healthz/../v1/tenants"} {
			reply := s.fetch(http.MethodPost, s.HTTPURL+path, `{"metadata":{"name":"x"}}`, "Authorization", "Bearer "+token)
			equal(t, fmt.Sprint(path, reply.status, reply.body.at("error.code")), path+"401UNAUTHENTICATED")
		}
	}
	equal(t, s.fetch(http.MethodGet, s.HTTPURL+"/healthz", ""), ok("ok"))
	equal(t, s.fetch(http.MethodGet, s.HTTPURL+"/readyz", ""), ok("ok"))
	info, err := os.Stat(s.files("admin.token")[0])
	must(t, err)
	equal(t, info.Mode().Perm(), 0o600)
	equal(t, strings.Contains(s.Log(), s.Token), false)
}

func TestNoClientCanWriteToTheLog(t *testing.T) {
	s := serve(t)
	before := s.api(http.MethodPost, "/v1/admin/verify", "").body
	refusals := make(chan error, 8)
	conn := s.connect(nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) { refusals <- err }))
	js, err := jetstream.New(conn)
	must(t, err)

	if _, err := js.Stream(t.Context(), "ROOST_LOG"); !errors.Is(err, jetstream.ErrStreamNotFound) {
		t.Errorf("the log can be seen: %v", err)
	}
	if _, err := conn.Request("roost.log", []byte("forged"), harness.Timeout); !errors.Is(err, nats.ErrNoResponders) {
		t.Errorf("the log answered: %v", err)
	}
	// Nor by making the server itself answer to the log's subject, or to the changes'.
	for _, target := range []string{"roost.log", "roost.changes.default.actor.forged"} {
		must(t, conn.PublishRequest("roost.cmd.default.actor.resume", target, []byte(`{}`)))
		must(t, conn.PublishRequest("roost.query._.tenant.list", target, nil))
	}
	must(t, conn.PublishRequest("$JS.API.INFO", "roost.log", nil))
	must(t, conn.Publish("roost.changes.default.actor.forged", []byte("{}")))
	if err := <-refusals; !errors.Is(err, nats.ErrPermissionViolation) {
		t.Errorf("publishing a change: %v", err)
	}

	after := s.api(http.MethodPost, "/v1/admin/verify", "").body
	equal(t, after, before)
	position := s.do("_.tenant.create", `{"metadata":{"name":"x"},"wait":"80s"}`).at("position")
	s.awaitMetric("roost_change_stream_position " + position)
	stream, err := js.Stream(t.Context(), "ROOST_CHANGES")
	must(t, err)
	equal(t, fmt.Sprint(stream.CachedInfo().State.LastSeq), position)
}

func TestBadInputIsAnsweredAndWritesNothing(t *testing.T) {
	s := serve(t)
	position := s.get("/v1/tenants").at("position")
	for _, c := range []struct{ command, body, want string }{
		{"default.actor.create", `{"metadata":{"name":"A"},"spec":{"templte":"t"}}`, `spec.templte: unknown field; did you mean "template"?; metadata.name: "A" must be`},
		{"default.actr.create", `{}`, `unknown kind "actr"; did you mean "actor"?`},
		{"default.actor.resum", `{}`, `unknown verb "resum" for actors; did you mean "resume"?`},
		{"actor.create", `{}`, "<tenant>.<kind>.<verb>"},
		{"Acme.actor.resume", `{"name":"a"}`, `tenant: "Acme" must be`},
		{"default.actor.create", `name: a`, "not JSON"},
		{"default.actor.create", strings.Repeat("[", 100_000), "nested too deeply"},
		{"default.actor.create", strings.Repeat(" ", 1<<20+1), "too large"},
	} {
		overNATS := s.request("roost.cmd."+c.command, c.body)
		equal(t, overNATS.at("error.code"), "INVALID_ARGUMENT")
		contains(t, overNATS.at("error.message"), c.want)
		equal(t, s.api(http.MethodPost, "/v1/commands/"+strings.ReplaceAll(c.command, ".", "/"), c.body), response{status: http.StatusBadRequest, body: overNATS})
	}
	equal(t, s.api(http.MethodPost, "/v1/commands/default/actor/resume", `{"name":"a"}`).status, http.StatusNotFound)
	equal(t, s.api(http.MethodPost, "/v1/commands/_/tenant/create", `{"metadata":{"name":"default"}}`).status, http.StatusConflict)
	equal(t, s.api(http.MethodPost, "/v1/commands/_/tenant/delete", `{"name":"default"}`).body.at("error.code"), "FAILED_PRECONDITION")
	equal(t, s.api(http.MethodGet, "/v1/commands/_/tenant/create", "").status, http.StatusMethodNotAllowed)
	equal(t, s.get("/v1/tenants").at("position"), position)
	s.awaitMetric(`roost_commands_total{code="INVALID_ARGUMENT",kind="actor",verb=""} 2`)
}

func TestACommandIDHoldsAcrossEndpoints(t *testing.T) {
	s := serve(t)
	s.template("t", "", spec("", "true"))
	const trace = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"
	first, err := s.conn.RequestMsg(&nats.Msg{
		Subject: "roost.cmd.default.actor.create", Data: []byte(createBody("a", "t")),
		Header: nats.Header{"roost-command-id": {"job 7"}, "traceparent": {trace}},
	}, harness.Timeout)
	must(t, err)
	post := func(body string) response {
		return s.api(http.MethodPost, "/v1/commands/default/actor/create", body, "Roost-Command-Id", "job 7")
	}
	equal(t, post(`{"spec": {"template": "t"}, "metadata": {"name": "a"}}`), ok(string(first.Data)))
	equal(t, post(createBody("b", "t")).body.at("error.code"), "INVALID_ARGUMENT")
	event := doc(s.get("/v1/tenants/default/actors/a/history").at("items.0"))
	equal(t, event.at("principal")+"|"+event.at("commandId")+"|"+event.at("traceparent"), "admin|job 7|"+trace)
}

func TestAWaitMayOutlastTheHTTPTimeout(t *testing.T) {
	s := serve(t, "--http-timeout", "1s", "--start-timeout", "1h")
	s.actor("a", "", "sleep", "600")
	reply := s.api(http.MethodPost, "/v1/commands/default/actor/resume", `{"name":"a","wait":"1500ms"}`)
	equal(t, reply.status, http.StatusGatewayTimeout)
	equal(t, reply.body.at("actor.status.state"), "RESUMING")
}

func TestASecondServerIsRefused(t *testing.T) {
	s := serve(t)
	const free = "127.0.0.1:0"
	second := s.cli("serve", "--nats-addr", free, "--http-addr", free, "--router-addr", free)
	equal(t, second.code, 1)
	contains(t, second.err, "is in use by another roost process")
	contains(t, s.cli("admin", "rebuild").err, "is in use by another roost process")
	equal(t, s.cli("tenant", "get", "default").code, 0)

	for flag, taken := range map[string]string{"--nats-addr": s.NATSURL, "--http-addr": s.HTTPURL} {
		clash := s.cli("serve", "--data-dir", t.TempDir(), "--nats-addr", free, "--http-addr", free, "--router-addr", free, flag, harness.Addr(taken))
		equal(t, clash.code, 1)
		contains(t, clash.err, "address already in use")
	}
}

package e2e_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/getkin/kin-openapi/openapi3filter"
	"github.com/getkin/kin-openapi/routers"
	"github.com/nats-io/nats.go/micro"
)

// described sends requests that its OpenAPI description must allow, as it must their replies.
type described struct {
	*server
	api *openapi3.T
}

func (s *server) described() described {
	api, err := openapi3.NewLoader().LoadFromData([]byte(s.get("/v1/openapi.json")))
	must(s.t, err)
	must(s.t, api.Validate(s.t.Context()))
	// The description leaves room for later fields, but this build must send none that it lacks.
	for _, schema := range api.Components.Schemas {
		if schema.Value.Type.Is("object") {
			schema.Value.AdditionalProperties.Has = new(false)
		}
	}
	return described{s, api}
}

// call fills the path with the tenant "default" and a name. Like all requests here it must not be one that streams without end.
func (d described) call(method, path, name, body string) response {
	t := d.t
	t.Helper()
	template, _, _ := strings.Cut(path, "?")
	item := d.api.Paths.Value(template)
	if item == nil || item.GetOperation(method) == nil {
		t.Fatalf("%s %s is not described", method, template)
	}
	values := map[string]string{"tenant": "default", "name": name, "digest": name}
	for key, value := range values {
		path = strings.ReplaceAll(path, "{"+key+"}", value)
	}
	request, err := http.NewRequestWithContext(t.Context(), method, d.HTTPURL+path, strings.NewReader(body))
	must(t, err)
	request.Header.Set("Authorization", "Bearer "+d.Token)
	if request.Header.Set("Content-Type", "application/json"); !json.Valid([]byte(body)) {
		request.Header.Set("Content-Type", "application/octet-stream")
	}
	input := &openapi3filter.RequestValidationInput{
		Request: request, PathParams: values, Route: &routers.Route{Spec: d.api, PathItem: item, Operation: item.GetOperation(method)},
		Options: &openapi3filter.Options{AuthenticationFunc: openapi3filter.NoopAuthenticationFunc, IncludeResponseStatus: true},
	}
	if err := openapi3filter.ValidateRequest(t.Context(), input); err != nil {
		t.Errorf("the request %s %s: %.2000v", method, path, err)
	}
	reply, err := http.DefaultClient.Do(request)
	must(t, err)
	text, err := io.ReadAll(reply.Body)
	must(t, err)
	must(t, reply.Body.Close())
	err = openapi3filter.ValidateResponse(t.Context(), &openapi3filter.ResponseValidationInput{
		RequestValidationInput: input, Status: reply.StatusCode, Header: reply.Header, Body: io.NopCloser(bytes.NewReader(text)), Options: input.Options,
	})
	if err != nil {
		t.Errorf("the reply to %s %s: %.2000v", method, path, err)
	}
	return response{status: reply.StatusCode, body: doc(text)}
}

func TestRealRepliesAreAsOpenAPIDescribesThem(t *testing.T) {
	d := serve(t).described()
	equal(t, doc(strings.TrimSpace(d.cli("api", "openapi").out)), d.get("/v1/openapi.json"))
	contains(t, d.cli("api", "subjects").out, "| `roost.cmd.<tenant>.actor.suspend` | [`SuspendActorRequest`]", "`roost.changes._.tenant.<name>`: [`Tenant")
	contains(t, d.api.Components.Schemas["ActorStatus"].Value.Properties["unsavedOn"].Value.Description, "The worker whose disk holds")
	command := func(verb, body string) response {
		return d.call(http.MethodPost, "/v1/commands/{tenant}/"+verb, "", body)
	}
	program := spec(`"env":[{"name":"KEY","secret":"x"}],`, program("guest"))
	for _, step := range [][2]string{
		{"secret/create", `{"metadata":{"name":"x"},"spec":{"value":"hush"}}`},
		{"template/create", `{"metadata":{"name":"x","labels":{"a":"b"}},"spec":{"idle":{"suspendAfter":"90m"},"executable":` + program + `}}`},
		{"actor/create", createBody("x", "x")},
		{"actor/resume", `{"name":"x","wait":"80s"}`},
		{"actor/suspend", `{"name":"x","wait":"80s"}`},
		{"executable/create", `{"metadata":{"name":"x"},"wait":"80s","spec":` + spec("", "true") + `}`},
		{"replicaset/create", `{"metadata":{"name":"x"},"spec":{"replicas":1,"template":{"spec":` + spec("", "sleep", "300") + `}}}`},
		{"pool/create", `{"metadata":{"name":"x"},"spec":{"leaseTtl":"1h"}}`},
		{"item/create", `{"metadata":{"name":"x"},"spec":{"pool":"x"}}`},
		{"application/create", `{"metadata":{"name":"x"},"spec":{"components":[{"kind":"actor","name":"x"}]}}`},
		{"pool/acquire", `{"name":"x","owner":"me"}`},
	} {
		if reply := command(step[0], step[1]); reply.status != http.StatusOK {
			t.Fatalf("%s: %s", step[0], reply.body)
		}
	}
	equal(t, command("actor/create", createBody("x", "x")).status, http.StatusConflict)
	const actor = "/v1/tenants/{tenant}/actors/{name}"
	equal(t, d.call(http.MethodPut, actor+"/files?path=f&mode=600", "x", "some text").status, http.StatusOK)
	equal(t, d.call(http.MethodPost, actor+"/exec?command=cat&command=f", "x", "").body.at("stdout"), "some text")
	equal(t, d.call(http.MethodGet, actor+"/files?path=f", "x", "").body, "some text")

	changes := d.call(http.MethodGet, "/v1/changes?after=0&pageSize=1000", "", "").body
	for i, event := range changes.each("type") {
		var payload any
		must(t, json.Unmarshal([]byte(changes.at(fmt.Sprintf("items.%d.event", i))), &payload))
		must(t, d.api.Components.Schemas[event].Value.VisitJSON(payload))
	}
	contains(t, strings.Join(changes.each("type"), " "), "ActorStarted", "SnapshotCreated")

	// All that is described must exist. An empty command changes nothing.
	for path, item := range d.api.Paths.Map() {
		for method := range item.Operations() {
			body := ""
			if strings.HasPrefix(path, "/v1/commands/") {
				body = "{}"
			} else if path == "/v1/watch" || strings.HasSuffix(path, "/files") || path == "/v1/admin/backup" {
				continue
			}
			reply := d.call(method, path, "x", body)
			if message := reply.body.at("error.message"); reply.status >= 500 || reply.status == http.StatusMethodNotAllowed ||
				strings.Contains(message, "no route") || strings.HasPrefix(message, "unknown ") || strings.Contains(message, "only the server") {
				t.Errorf("%s %s: %d %s", method, path, reply.status, message)
			}
		}
	}
}

func TestEachTokenDiscoversItsOwnEndpointsAndFigures(t *testing.T) {
	s := serve(t)
	s.tenant("acme", "")
	writer, reader := s.as(s.token("w", `"scope":"WRITE","tenant":"acme"`)), s.as(s.token("r", `"scope":"READ","tenant":"acme"`))
	leaser, caller := s.as(s.token("l", `"scope":"LEASE","tenant":"acme","names":["p"]`)), s.as(s.token("c", `"scope":"CALL","tenant":"acme","names":["a"]`))
	ping := s.request("$SRV.PING", "")
	equal(t, ping.pick("type", "name"), micro.PingResponseType+" roost")
	sample := []string{"tenant-create", "actor-create", "pool-acquire", "actor-list", "pool-get", "tenant-get", "token-list", "changes", "actor-report"}
	for holder, want := range map[*server]string{
		s:      "cmd.*.actor.create query.*.actor.list cmd.*.pool.acquire query.*.pool.get cmd._.tenant.create query._.tenant.get query._.token.list query.*.changes",
		writer: "cmd.acme.actor.create query.acme.actor.list cmd.acme.pool.acquire query.acme.pool.get query._.tenant.get query.acme.changes",
		reader: "query.acme.actor.list query.acme.pool.get query._.tenant.get query.acme.changes",
		leaser: "cmd.acme.pool.acquire query.acme.pool.get",
		caller: "",
	} {
		var info micro.Info
		must(t, json.Unmarshal([]byte(holder.request("$SRV.INFO.roost."+ping.at("id"), "")), &info))
		var got []string
		for _, endpoint := range info.Endpoints {
			if slices.Contains(sample, endpoint.Name) {
				got = append(got, strings.TrimPrefix(endpoint.Subject, "roost."))
			}
		}
		equal(t, strings.Join(got, " "), want)
	}

	writer.request("roost.query.acme.actor.list", "")
	writer.request("roost.query.acme.actor.list", "")
	writer.request("roost.cmd.acme.actor.resume", `{"name":"nobody"}`)
	used := func(holder *server) (text string) {
		var stats micro.Stats
		must(t, json.Unmarshal([]byte(holder.request("$SRV.STATS.roost", "")), &stats))
		for _, e := range stats.Endpoints {
			if e.NumRequests > 0 {
				text += fmt.Sprintln(e.Name, e.NumRequests, e.NumErrors, e.LastError, e.AverageProcessingTime > 0)
			}
		}
		return text
	}
	equal(t, used(writer), "actor-resume 1 1 NOT_FOUND true\nactor-list 2 0  true\n")
	equal(t, used(reader), "")
	equal(t, used(s), "tenant-create 1 0  true\ntoken-create 4 0  true\n")
}

package e2e_test

import (
	"bufio"
	"context"
	"fmt"
	"iter"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/roost/roost/test/internal/harness"
)

// watch yields the id and data of each server-sent event until the stream ends.
func (s *server) watch(query string, headers ...string) iter.Seq2[string, doc] {
	return func(yield func(string, doc) bool) {
		ctx, cancel := context.WithTimeout(s.t.Context(), harness.Timeout)
		defer cancel()
		reply, err := open(ctx, http.MethodGet, s.HTTPURL+"/v1/watch?"+query, nil, append(headers, "Authorization", "Bearer "+s.Token)...)
		if err != nil {
			return
		}
		defer func() { _ = reply.Body.Close() }()
		event := map[string]string{}
		for lines := bufio.NewScanner(reply.Body); lines.Scan(); {
			field, value, _ := strings.Cut(lines.Text(), ": ")
			if event[field] = value; lines.Text() == "" && event["id"] != "" {
				if !yield(event["id"], doc(event["data"])) {
					return
				}
				clear(event)
			}
		}
	}
}

func first(events iter.Seq2[string, doc]) (id string, data doc) {
	for id, data = range events {
		break
	}
	return id, data
}

func TestListsPageFilterAndLeadIntoAWatch(t *testing.T) {
	s := serve(t)
	s.actor("awake", "", program("guest"))
	s.actorVerb("resume", "awake")
	s.do("_.tenant.create", `{"metadata":{"name":"defaults"},"wait":"80s"}`)
	s.do("defaults.template.create", `{"metadata":{"name":"v1.2"},"spec":{"executable":{"executablePath":"true"}}}`)
	s.do("defaults.actor.create", createBody("other", "v1.2"))
	for i := range 5 {
		s.do("default.actor.create", fmt.Sprintf(`{"metadata":{"name":"n%d","labels":{"odd":"%t"}},"spec":{"template":"awake"}}`, i, i%2 == 1))
	}
	names := func(path string) string { return strings.Join(s.get(path).each("metadata.name"), " ") }
	equal(t, names("/v1/tenants/default/actors"), "awake n0 n1 n2 n3 n4")
	equal(t, names("/v1/actors?state=suspended&labelSelector="+url.QueryEscape("odd!=false")), "n1 n3 other")
	equal(t, names("/v1/tenants/default/actors?state=RUNNING&page_size=5000"), "awake")
	equal(t, s.get("/v1/tenants/defaults/templates/v1.2/history").at("items.0.type"), "TemplateCreated")
	equal(t, s.get("/v1/tenants/nobody/actors").at("items"), "[]")
	equal(t, s.request("roost.query._.actor.list", ""), s.get("/v1/actors"))
	equal(t, s.request("roost.query.default.actor.get", `{"name":"n0"}`), s.get("/v1/tenants/default/actors/n0"))
	equal(t, s.request("roost.query._.tenant.history", `{"name":"default","pageSize":1}`), s.get("/v1/tenants/default/history?pageSize=1"))

	// An actor made behind the pages' cursor is not in the list, so it must be in the watch.
	page := s.get("/v1/tenants/default/actors?pageSize=4")
	s.do("default.actor.create", createBody("behind", "awake"))
	last := s.request("roost.query.default.actor.list", `{"pageToken":"`+page.at("nextPageToken")+`"}`)
	equal(t, strings.Join(last.each("metadata.name"), " ")+last.at("nextPageToken"), "n3 n4")
	equal(t, last.at("position"), page.at("position"))
	_, change := first(s.watch("kind=actor&after=" + last.at("position")))
	equal(t, change.at("name"), "behind")
	equal(t, doc(change.at("object")), s.get("/v1/tenants/default/actors/behind"))
	equal(t, doc(s.request("roost.query.default.changes", `{"after":"`+last.at("position")+`"}`).at("items.0")), change)

	for path, want := range map[string]string{
		"/v1/actors?pageToken=" + page.at("nextPageToken"): "400 pageToken",
		"/v1/actors?pageToken=%00":                         "400 pageToken",
		"/v1/actors?pageSize=-1":                           "400 pageSize",
		"/v1/actors?state=ASLEEP":                          "400 state",
		"/v1/tags?state=READY":                             "400 state",
		"/v1/actors?labelSelector=a%3Eb":                   "400 labelSelector",
		"/v1/actors?limit=1":                               "400 limit",
		"/v1/actors/n0":                                    "400 tenant",
		"/v1/tenants/default/actors/%00":                   "400 name",
		"/v1/watch?kind=bird":                              "400 kind",
		"/v1/tenants/default/actors/none":                  "404 ",
		"/v1/tenants/default/actors/none/history":          "404 ",
		"/v1/birds":                                        "404 ",
	} {
		reply := s.api(http.MethodGet, path, "")
		equal(t, fmt.Sprint(path, " ", reply.status, " ", reply.body.at("error.fields.0.path")), path+" "+want)
	}
	for _, subject := range []string{"default.bird.get", "default.actor.fetch", "default", "a.b.c.d"} {
		equal(t, s.request("roost.query."+subject, "{}").at("error.code"), "INVALID_ARGUMENT")
	}
}

func TestAWatchKnowsItsWindow(t *testing.T) {
	s := serve(t, "--change-window", "5", "--watch-keepalive", "500ms")
	s.template("t", "", spec("", "true"))
	var position int
	for i := range 8 {
		position = s.do("default.actor.create", createBody(fmt.Sprint("a", i), "t")).number("position")
	}
	for _, after := range []int{0, position - 6, position + 1} {
		equal(t, s.api(http.MethodGet, fmt.Sprint("/v1/watch?after=", after), "").body.at("error.code"), "OUT_OF_RANGE")
		equal(t, s.request("roost.query._.changes", fmt.Sprintf(`{"after":%d}`, after)).at("error.code"), "OUT_OF_RANGE")
	}
	_, change := first(s.watch(fmt.Sprint("tenant=default&name=a6&after=", position-5)))
	equal(t, change.number("position"), position-1)
	_, change = first(s.watch("after=0", "Last-Event-ID", fmt.Sprint(position-1)))
	equal(t, change.number("position"), position)

	// A watcher whose filter matches nothing still learns how far it has got.
	id, data := first(s.watch(fmt.Sprint("tenant=quiet&after=", position-5)))
	equal(t, id+string(data), fmt.Sprint(position))
}

package e2e_test

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/roost/roost/commands/client"
	"github.com/roost/roost/proto/apierr"
	v1 "github.com/roost/roost/proto/roost/v1"
)

func TestAnObjectCanBeReadAsItWas(t *testing.T) {
	s := serve(t)
	const secret = "/v1/tenants/acme/secrets/key"
	tenant := func() { s.do("_.tenant.create", `{"metadata":{"name":"acme"},"wait":"80s"}`) }
	set := func(verb, era string) doc {
		return s.do("acme.secret."+verb, `{"metadata":{"name":"key","labels":{"era":"`+era+`"}},"spec":{"value":"hunter2-`+era+`"}}`)
	}
	tenant()
	first, second := set("create", "first"), set("update", "second")
	gone := s.do("_.tenant.delete", `{"name":"acme","cascade":true,"wait":"80s"}`).at("position")
	tenant()
	third := set("create", "third")
	s.do("acme.secret.delete", `{"name":"key"}`)

	for _, then := range []doc{first, second, third} {
		want, updated := doc(then.at("secret")), then.at("secret.metadata.updateTime")
		equal(t, s.get(secret+"?at="+then.at("position")), want)
		equal(t, s.get(secret+"?at="+strings.Replace(updated, "Z", "+00:00", 1)), want)
		equal(t, s.request("roost.query.acme.secret.get", `{"name":"key","at":`+then.at("position")+`}`), want)
		at, err := time.Parse(time.RFC3339, updated)
		must(t, err)
		shown := s.cli("-t", "acme", "secret", "get", "key", "-o", "json", "--at", at.Local().Format("2006-01-02 15:04:05.000000"))
		equal(t, doc(shown.out).at("metadata.labels.era"), want.at("metadata.labels.era"))
		equal(t, strings.Contains(shown.out, "hunter2"), false)
	}
	for at, code := range map[string]string{"0": "NOT_FOUND", gone: "NOT_FOUND", "2001-01-01T00:00:00Z": "NOT_FOUND", "99999": "OUT_OF_RANGE", "-1": "INVALID_ARGUMENT", "noon": "INVALID_ARGUMENT"} {
		equal(t, at+" "+s.api(http.MethodGet, secret+"?at="+at, "").body.at("error.code"), at+" "+code)
	}
	equal(t, s.cli("secret", "get", "key", "--at", "noon").code, 2)
	contains(t, s.cli("tenant", "get", "default", "--at", "1h").err, "did not exist then")

	// A token sees its own tenant's past, and not that of an earlier tenant of the name.
	connect := func(flags ...string) *client.Client {
		token := strings.TrimSpace(s.cli(append([]string{"token", "create"}, flags...)...).out)
		c, err := client.Connect(t.Context(), client.Config{HTTPURL: s.HTTPURL, Token: token})
		must(t, err)
		t.Cleanup(c.Close)
		return c
	}
	positionOf := func(reply doc) client.Moment { return client.AtPosition(uint64(reply.number("position"))) }
	own, stranger := connect("own", "-t", "acme", "--read"), connect("stranger", "--read")
	was, err := client.GetAt[*v1.Secret](t.Context(), own, "acme", "key", positionOf(third))
	must(t, err)
	equal(t, was.GetMetadata().GetLabels()["era"], "third")
	for _, at := range []client.Moment{positionOf(second), client.Moment(second.at("secret.metadata.updateTime"))} {
		_, err = client.GetAt[*v1.Secret](t.Context(), own, "acme", "key", at)
		equal(t, apierr.Code(err), v1.Error_NOT_FOUND)
		_, err = client.GetAt[*v1.Tenant](t.Context(), own, "", "acme", at)
		equal(t, apierr.Code(err), v1.Error_NOT_FOUND)
	}
	_, err = client.GetAt[*v1.Secret](t.Context(), stranger, "acme", "key", positionOf(third))
	equal(t, apierr.Code(err), v1.Error_PERMISSION_DENIED)

	// Nor does a token for one pool see an item from when it was in another.
	s.do("acme.pool.create", `{"metadata":{"name":"theirs"}}`)
	s.do("acme.pool.create", `{"metadata":{"name":"mine"}}`)
	theirs := s.do("acme.item.create", `{"metadata":{"name":"i"},"spec":{"pool":"theirs"}}`)
	s.do("acme.item.delete", `{"name":"i"}`)
	mine := s.do("acme.item.create", `{"metadata":{"name":"i"},"spec":{"pool":"mine"}}`)
	lessee := connect("lessee", "-t", "acme", "--lease", "mine")
	_, err = client.GetAt[*v1.Item](t.Context(), lessee, "acme", "i", positionOf(mine))
	must(t, err)
	_, err = client.GetAt[*v1.Item](t.Context(), lessee, "acme", "i", positionOf(theirs))
	equal(t, apierr.Code(err), v1.Error_PERMISSION_DENIED)
}

package e2e_test

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/coder/websocket"
	"github.com/nats-io/nats.go"

	"github.com/roost/roost/test/internal/harness"
)

// token makes one, whose spec has the fields beside the hash, and returns its text.
func (s *server) token(name, fields string) string {
	s.t.Helper()
	text := rand.Text()
	s.do("_.token.create", fmt.Sprintf(`{"metadata":{"name":%q},"spec":{%s,"hash":"sha256:%x"}}`, name, fields, sha256.Sum256([]byte(text))))
	return text
}

func (s *server) tenant(name, fields string) {
	s.t.Helper()
	s.do("_.tenant.create", fmt.Sprintf(`{"metadata":{"name":%q},"spec":{%s},"wait":"80s"}`, name, fields))
}

// as is the server as the holder of a token sees it. Its connection is nil if NATS refuses that.
func (s *server) as(token string) *server {
	s.t.Helper()
	seen := *s.Server
	seen.Token = token
	conn, err := nats.Connect(s.NATSURL, nats.Token(token), nats.NoReconnect(), nats.Timeout(harness.Timeout))
	if !errors.Is(err, nats.ErrAuthorization) {
		must(s.t, err)
		s.t.Cleanup(conn.Close)
	}
	return &server{Server: &seen, t: s.t, conn: conn}
}

// endpoint tries one thing, and reports whether the caller was let in, whatever came of it then.
type endpoint func(holder *server) bool

func refused(code string) bool { return code == "UNAUTHENTICATED" || code == "PERMISSION_DENIED" }

func natsEndpoint(subject, body string) endpoint {
	return func(holder *server) bool {
		return holder.conn != nil && !refused(holder.request(subject, body).at("error.code"))
	}
}

func httpEndpoint(method, path, body string) endpoint {
	return func(holder *server) bool {
		reply, err := open(holder.t.Context(), method, holder.HTTPURL+path, strings.NewReader(body), "Authorization", "Bearer "+holder.Token)
		must(holder.t, err)
		must(holder.t, reply.Body.Close())
		return admitted(reply.StatusCode)
	}
}

func admitted(status int) bool {
	return status != http.StatusUnauthorized && status != http.StatusForbidden
}

func routerEndpoint(actor string) endpoint {
	return func(holder *server) bool {
		reply := holder.fetch(http.MethodPost, holder.RouterURL+"/count", "", "Roost-Actor", actor, "Roost-Token", holder.Token)
		if admitted(reply.status) {
			equal(holder.t, reply.status, http.StatusOK)
		}
		return admitted(reply.status)
	}
}

func (r *ranch) endpoint(method, path string) endpoint {
	return func(holder *server) bool {
		reply := holder.fetch(method, r.url+path, "", "Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte("any:"+holder.Token)))
		must(holder.t, reply.err)
		return admitted(reply.status)
	}
}

// changesEndpoint listens to everything while the admin changes a tenant's object.
func (s *server) changesEndpoint(tenant string) endpoint {
	return func(holder *server) bool {
		if holder.conn == nil {
			return false
		}
		heard, err := holder.conn.SubscribeSync("roost.changes.>")
		must(s.t, err)
		defer func() { _ = heard.Unsubscribe() }()
		// The admin hears the second change only after the first has gone to everybody.
		name := strings.ToLower(rand.Text())
		last, err := s.conn.SubscribeSync("roost.changes." + tenant + ".secret." + name + ".last")
		must(s.t, errors.Join(err, holder.conn.Flush()))
		for _, each := range []string{name, name + ".last"} {
			s.do(tenant+".secret.create", `{"metadata":{"name":"`+each+`"},"spec":{"value":"x"}}`)
		}
		_, err = last.NextMsg(harness.Timeout)
		must(s.t, errors.Join(err, last.Unsubscribe(), holder.conn.Flush()))
		for pending, _, _ := heard.Pending(); pending > 0; pending-- {
			if message, err := heard.NextMsg(harness.Timeout); err == nil && strings.HasSuffix(message.Subject, name) {
				return true
			}
		}
		return false
	}
}

func TestEveryEndpointAgainstEveryToken(t *testing.T) {
	r := serveRanch(t, "resources:\n- {type: cats, state: free, names: [cat]}\n- {type: dogs, state: free, names: [dog]}\n",
		"--boskos-tenant", "acme", "--boskos-password-file", writeFile(t, "password", "only for Boskos"))
	s := r.server
	s.tenant("rival", "")
	for _, tenant := range []string{"acme", "rival"} {
		s.do(tenant+".template.create", `{"metadata":{"name":"t"},"spec":{"executable":`+spec("", program("guest"))+`}}`)
		s.do(tenant+".actor.create", createBody("a", "t"))
		s.do(tenant+".actor.create", createBody("b", "t"))
	}
	tokens := map[string]string{
		"none": "", "wrong": "wrong", "admin": s.Token, "password": "only for Boskos",
		"read":    s.token("read", `"scope":"READ","tenant":"acme"`),
		"write":   s.token("write", `"scope":"WRITE","tenant":"acme"`),
		"rival":   s.token("rival", `"scope":"WRITE","tenant":"rival"`),
		"call":    s.token("call", `"scope":"CALL","tenant":"acme","names":["a"]`),
		"lease":   s.token("lease", `"scope":"LEASE","tenant":"acme","names":["cats"]`),
		"worker":  s.token("worker", `"scope":"WORKER","names":["w1"]`),
		"expired": s.token("expired", `"scope":"WRITE","tenant":"acme","ttl":"1ms"`),
		"revoked": s.token("revoked", `"scope":"WRITE","tenant":"acme"`),
	}
	s.do("_.token.revoke", `{"name":"revoked"}`)
	await(t, "the token to expire", func() bool { return s.get("/v1/tokens/expired").at("status.state") == "EXPIRED" })
	holders := map[string]*server{}
	for name, token := range tokens {
		holders[name] = s.as(token)
	}
	const get, post, link = http.MethodGet, http.MethodPost, "/v1/link/"
	operation := s.get("/v1/tenants/acme").at("status.operation")
	for name, c := range map[string]struct {
		endpoint endpoint
		// Beside the admin.
		want string
	}{
		"NATS command":            {natsEndpoint("roost.cmd.acme.actor.suspend", `{"name":"b"}`), "write"},
		"NATS command, faulty":    {natsEndpoint("roost.cmd.acme.actor.create", `{`), "write"},
		"NATS command, global":    {natsEndpoint("roost.cmd._.tenant.update", `{"name":"acme"}`), ""},
		"NATS command, token":     {natsEndpoint("roost.cmd.acme.token.create", `{}`), ""},
		"NATS command, other":     {natsEndpoint("roost.cmd.rival.actor.suspend", `{"name":"b"}`), "rival"},
		"NATS acquire":            {natsEndpoint("roost.cmd.acme.pool.acquire", `{"name":"cats","owner":"me","phase":"none"}`), "lease write"},
		"NATS acquire, other":     {natsEndpoint("roost.cmd.acme.pool.acquire", `{"name":"dogs","owner":"me","phase":"none"}`), "write"},
		"NATS acquire, by names":  {natsEndpoint("roost.cmd.acme.item.acquire", `{"name":"cat","others":["dog"],"owner":"me","phase":"none"}`), "write"},
		"NATS renew":              {natsEndpoint("roost.cmd.acme.item.renew", `{"name":"cat","owner":"me"}`), "lease write"},
		"NATS release, by force":  {natsEndpoint("roost.cmd.acme.item.release", `{"name":"cat","force":true}`), "write"},
		"NATS query":              {natsEndpoint("roost.query.acme.actor.get", `{"name":"a"}`), "read write"},
		"NATS query, missing":     {natsEndpoint("roost.query.acme.actor.get", `{"name":"nobody"}`), "read write"},
		"NATS query, pool":        {natsEndpoint("roost.query.acme.pool.get", `{"name":"cats"}`), "lease read write"},
		"NATS query, changes":     {natsEndpoint("roost.query.acme.changes", `{}`), "read write"},
		"NATS query, tokens":      {natsEndpoint("roost.query._.token.list", `{}`), ""},
		"NATS changes":            {s.changesEndpoint("acme"), "read write"},
		"HTTP command":            {httpEndpoint(post, "/v1/commands/acme/actor/suspend", `{"name":"b"}`), "write"},
		"HTTP command, worker":    {httpEndpoint(post, "/v1/commands/_/worker/drain", `{"name":"w1"}`), ""},
		"HTTP list":               {httpEndpoint(get, "/v1/tenants/acme/snapshots", ""), "read write"},
		"HTTP list, any tenant":   {httpEndpoint(get, "/v1/actors", ""), "read rival write"},
		"HTTP list, tenants":      {httpEndpoint(get, "/v1/tenants", ""), ""},
		"HTTP list, workers":      {httpEndpoint(get, "/v1/workers", ""), ""},
		"HTTP tenant":             {httpEndpoint(get, "/v1/tenants/acme/history", ""), "read write"},
		"HTTP operation":          {httpEndpoint(get, "/v1/operations/"+operation, ""), "read write"},
		"HTTP watch":              {httpEndpoint(get, "/v1/watch?tenant=acme", ""), "read write"},
		"HTTP files":              {httpEndpoint(get, "/v1/tenants/acme/actors/none/files", ""), "write"},
		"HTTP exec":               {httpEndpoint(http.MethodPost, "/v1/tenants/acme/actors/none/exec?command=true", ""), "write"},
		"HTTP logs":               {httpEndpoint(get, "/v1/tenants/acme/actors/a/logs", ""), "read write"},
		"HTTP terminal":           {httpEndpoint(get, "/v1/tenants/acme/actors/nobody/attach", ""), "write"},
		"HTTP terminal, process":  {httpEndpoint(get, "/v1/tenants/acme/actors/a/attach", ""), ""},
		"HTTP metrics":            {httpEndpoint(get, "/metrics", ""), ""},
		"HTTP profiles":           {httpEndpoint(get, "/debug/pprof/", ""), ""},
		"HTTP backup":             {httpEndpoint(get, "/v1/admin/backup", ""), ""},
		"HTTP verify":             {httpEndpoint(get, "/v1/admin/verify", ""), ""},
		"router":                  {routerEndpoint("acme/a"), "call write"},
		"router, other actor":     {routerEndpoint("acme/b"), "write"},
		"router, other tenant":    {routerEndpoint("rival/a"), "rival"},
		"Boskos acquire":          {r.endpoint(post, "/acquire?type=cats&state=none&dest=busy&owner=me"), "lease password write"},
		"Boskos acquire, other":   {r.endpoint(post, "/acquire?type=dogs&state=none&dest=busy&owner=me"), "password write"},
		"Boskos acquire by state": {r.endpoint(post, "/acquirebystate?names=cat,dog&state=none&dest=busy&owner=me"), "password write"},
		"Boskos reset":            {r.endpoint(post, "/reset?type=cats&state=busy&dest=dirty&expire=1h"), "password write"},
		"Boskos metric":           {r.endpoint(get, "/metric?type=cats"), "lease password read write"},
		"link":                    {httpEndpoint(get, link+"w1", ""), "worker"},
		"link, other worker":      {httpEndpoint(get, link+"w2", ""), ""},
		"link, report":            {httpEndpoint(post, link+"w1/actors/acme/report", ""), "worker"},
		"link, upload":            {httpEndpoint(http.MethodPut, link+"w1/actors/acme/a/uid/1/DATA", ""), "worker"},
	} {
		var got []string
		for holder, seen := range holders {
			if c.endpoint(seen) {
				got = append(got, holder)
			}
		}
		if slices.Sort(got); strings.Join(got, " ") != strings.TrimSpace("admin "+c.want) {
			t.Errorf("%s lets in %q, want the admin and %q", name, got, c.want)
		}
	}
	equal(t, strings.Join(holders["rival"].get("/v1/actors").each("metadata.tenant"), " "), "rival rival")
	equal(t, slices.ContainsFunc(holders["rival"].get("/v1/changes?after=0").each("tenant"), func(tenant string) bool { return tenant != "rival" }), false)
	holders["write"].do("acme.secret.create", `{"metadata":{"name":"own"},"spec":{"value":"x"}}`)
	equal(t, s.get("/v1/tenants/acme/secrets/own/history").at("items.0.principal"), "token:write")
	for name, token := range tokens {
		if len(token) > 20 && strings.Contains(s.Log()+string(s.get("/v1/changes?after=0")), token) {
			t.Errorf("the token %s is in a log", name)
		}
	}
}

func TestEndOfATokenEndsItsConnections(t *testing.T) {
	s := serve(t)
	for tenant, end := range map[string]func(){
		"revoked": func() { equal(t, s.cli("token", "revoke", "--yes", "revoked").out, "token \"revoked\" revoked\n") },
		"expired": func() {},
		"deleted": func() { s.do("_.tenant.delete", `{"name":"deleted","cascade":true,"wait":"80s"}`) },
	} {
		s.tenant(tenant, "")
		s.do(tenant+".template.create", `{"metadata":{"name":"t"},"spec":{"executable":`+spec("", program("guest"))+`}}`)
		s.do(tenant+".actor.create", createBody("a", "t"))
		s.do(tenant+".actor.resume", `{"name":"a","wait":"80s"}`)
		made := s.cli("-t", tenant, "token", "create", tenant, "--write", "--ttl", map[bool]string{true: "8s", false: "1h"}[tenant == "expired"])
		holder := s.as(strings.TrimSpace(made.out))
		watch, err := open(t.Context(), http.MethodGet, s.HTTPURL+"/v1/watch", nil, "Authorization", "Bearer "+holder.Token)
		must(t, err)
		equal(t, watch.StatusCode, http.StatusOK)
		//nolint:bodyclose // Dial does
		socket, _, err := websocket.Dial(t.Context(), s.RouterURL+"/socket", &websocket.DialOptions{HTTPHeader: http.Header{"Roost-Actor": {tenant + "/a"}, "Roost-Token": {holder.Token}}})
		must(t, err)
		equal(t, holder.request("roost.query."+tenant+".actor.get", `{"name":"a"}`).at("metadata.name"), "a")

		end()
		await(t, "NATS to hang up", holder.conn.IsClosed)
		_, _ = io.Copy(io.Discard, watch.Body)
		must(t, watch.Body.Close())
		if _, _, err := socket.Read(t.Context()); err == nil {
			t.Fatal("the WebSocket is still open")
		}
		equal(t, s.as(holder.Token).conn == nil && holder.api(http.MethodGet, "/v1/actors", "").status == http.StatusUnauthorized, true)
	}
	s.awaitGone("/v1/tokens/deleted")

	// A new tenant of the same name sees nothing of the old one.
	s.tenant("deleted", "")
	heir := s.as(s.token("heir", `"scope":"READ","tenant":"deleted"`))
	equal(t, heir.api(http.MethodGet, "/v1/tenants/deleted/actors/a/history", "").status, http.StatusNotFound)
	equal(t, heir.get("/v1/changes?after=0").at("items"), "[]")
	equal(t, heir.get("/v1/tenants/deleted/history").each("type")[0], "TenantCreated")
	equal(t, slices.Contains(heir.get("/v1/tenants/deleted/history").each("type"), "TenantDeleted"), false)
}

func TestATokenHasNoReceiptsOfAnEarlierOneOfItsName(t *testing.T) {
	s := serve(t)
	var uids [2]string
	for i := range uids {
		s.tenant("acme", "")
		holder := s.as(s.token("ci", `"scope":"WRITE","tenant":"acme"`))
		for range 2 {
			reply := holder.api(http.MethodPost, "/v1/commands/acme/pool/create", `{"metadata":{"name":"p"}}`, "Roost-Command-Id", "fixed")
			uids[i] = reply.body.at("pool.metadata.uid")
			equal(t, uids[i], s.get("/v1/tenants/acme/pools/p").at("metadata.uid"))
		}
		s.succeeds("tenant delete -y acme --cascade")
		await(t, "the token to go", func() bool { return s.get("/v1/tokens").at("items") == "[]" })
	}
	equal(t, uids[0] == uids[1] || uids[1] == "", false)
}

package e2e_test

import (
	"net/http"
	"os"
	"strconv"
	"strings"
)

// user works in a tenant of its own, which is not trusted, with that tenant's token and the CLI.
type user struct {
	s             *server
	tenant, token string
}

func (s *server) user(tenant string) user {
	s.t.Helper()
	s.tenant(tenant, "")
	return user{s: s, tenant: tenant, token: strings.TrimSpace(s.succeeds("-t " + tenant + " token create " + tenant + " --write"))}
}

func (u user) try(args ...string) outcome {
	env := []string{"ROOST_NATS_URL=" + u.s.NATSURL, "ROOST_HTTP_URL=" + u.s.HTTPURL, "ROOST_ROUTER_URL=" + u.s.RouterURL, "ROOST_TOKEN=" + u.token}
	return u.s.run(env, "", u.s.Binary, append([]string{"-t", u.tenant}, args...)...)
}

// run takes a command line that must succeed. More are further arguments, which may have spaces.
func (u user) run(line string, more ...string) string {
	u.s.t.Helper()
	result := u.try(append(strings.Fields(line), more...)...)
	if result.code != 0 {
		u.s.t.Fatalf("roost %s: %+v", line, result)
	}
	return strings.TrimSpace(result.out)
}

// refused takes a command line that must fail, with these words.
func (u user) refused(line string, words ...string) {
	u.s.t.Helper()
	result := u.try(strings.Fields(line)...)
	if result.code != 1 {
		u.s.t.Fatalf("roost %s: %+v", line, result)
	}
	contains(u.s.t, result.err, words...)
}

// work makes a sandbox template of testdata/work, and actors of it.
func (u user) work(template, flags string, actors ...string) {
	u.s.t.Helper()
	dir := codeDir(u.s.t)
	must(u.s.t, os.CopyFS(dir, os.DirFS("testdata/work")))
	flags, args, _ := strings.Cut(flags, " -- ")
	u.run("template create " + template + " --sandbox --from " + dir + " " + flags + " -- python3 app.py " + args)
	for _, name := range actors {
		u.run("actor create " + name + " --template " + template)
	}
}

func (u user) route(actor, path string) response {
	return u.s.fetch(http.MethodPost, u.s.RouterURL+path, "", "Roost-Actor", u.tenant+"/"+actor, "Roost-Token", u.token)
}

// post returns the body of a request that must succeed.
func (u user) post(actor, path string) string {
	u.s.t.Helper()
	reply := u.route(actor, path)
	if reply.status != http.StatusOK {
		u.s.t.Fatalf("%s of %s: %+v\n%s", path, actor, reply, u.status(actor))
	}
	return string(reply.body)
}

// addUpTo has an actor count from 1.
func (u user) addUpTo(actor string, last int) {
	u.s.t.Helper()
	for n := 1; n <= last; n++ {
		equal(u.s.t, doc(u.post(actor, "/add")), doc(strconv.Itoa(n)))
	}
}

func (u user) status(actor string) doc {
	u.s.t.Helper()
	return doc(u.s.get("/v1/tenants/" + u.tenant + "/actors/" + actor).at("status"))
}

func (u user) await(actor, path, want string) doc {
	u.s.t.Helper()
	await(u.s.t, actor+"'s "+path+" to be "+want, func() bool { return u.status(actor).at(path) == want })
	return u.status(actor)
}

// source is where the state of the actor's newest start came from.
func (u user) source(actor string) (source string) {
	u.s.t.Helper()
	history := u.s.get("/v1/tenants/" + u.tenant + "/actors/" + actor + "/history")
	for i, kind := range history.each("type") {
		if kind == "ActorStarted" {
			source = history.each("event.source")[i]
		}
	}
	return source
}

// sleepOften pushes every snapshot out that is not pinned.
func (u user) sleepOften(actor string) {
	u.s.t.Helper()
	for range 4 {
		u.run("actor resume " + actor)
		u.run("actor suspend " + actor)
	}
}

package e2e_test

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"encoding/base64"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"
	"google.golang.org/protobuf/types/known/durationpb"

	v1 "github.com/roost/roost/proto/roost/v1"
)

// pythonOf is the spec of a script that needs no file, so that an untrusted tenant can run it.
func pythonOf(t *testing.T, more, path string) string {
	t.Helper()
	script, err := os.ReadFile(path)
	must(t, err)
	return spec(more, "/usr/bin/python3", "-c", string(script))
}

func selfProgram(t *testing.T, more string) string {
	t.Helper()
	return pythonOf(t, more, "testdata/selfapi.py")
}

// selfCaller has selfapi.py of an actor use its self API.
type selfCaller struct {
	s             *server
	tenant, actor string
}

func (k selfCaller) send(method, path, body string, headers ...string) response {
	return k.s.fetch(method, k.s.RouterURL+path, body, append(headers, "Roost-Actor", k.tenant+"/"+k.actor)...)
}

func (k selfCaller) ok(method, path, body string, headers ...string) doc {
	k.s.t.Helper()
	reply := k.send(method, path, body, headers...)
	if reply.status != http.StatusOK {
		k.s.t.Fatalf("%s %s: %+v\n%s", k.actor, path, reply, k.status())
	}
	return reply.body
}

func (k selfCaller) refused(path, body string, status int, words string) {
	k.s.t.Helper()
	if reply := k.send(http.MethodPost, "/self"+path, body); reply.status != status || !strings.Contains(reply.body.at("error.message"), words) {
		k.s.t.Fatalf("%s %s: %+v, want %d and %q", path, body, reply, status, words)
	}
}

func (k selfCaller) status() doc {
	return doc(k.s.get("/v1/tenants/" + k.tenant + "/actors/" + k.actor).at("status"))
}

func (k selfCaller) await(path, value string) {
	k.s.t.Helper()
	await(k.s.t, path+" to be "+value, func() bool { return k.status().at(path) == value })
}

// verified checks a token as a stranger would, and returns its claims.
func (s *server) verified(token, audience string) (jwt.MapClaims, error) {
	key := doc(s.fetch(http.MethodGet, s.HTTPURL+"/.well-known/jwks.json", "").body.at("keys.0"))
	claims := jwt.MapClaims{}
	_, err := jwt.ParseWithClaims(token, claims, func(token *jwt.Token) (any, error) {
		equal(s.t, fmt.Sprint(token.Header["kid"]), key.at("kid"))
		x, _ := base64.RawURLEncoding.DecodeString(key.at("x")) // then the key is refused
		y, _ := base64.RawURLEncoding.DecodeString(key.at("y"))
		return ecdsa.ParseUncompressedPublicKey(elliptic.P256(), slices.Concat([]byte{4}, x, y))
	}, jwt.WithValidMethods([]string{"ES256"}), jwt.WithAudience(audience), jwt.WithIssuer("roost"), jwt.WithExpirationRequired())
	return claims, err
}

// checkSelfAPI needs the actors a, friend-1 and stranger, of a template that may call friend-*.
func checkSelfAPI(t *testing.T, s *server, tenant string) {
	t.Helper()
	a, friend := selfCaller{s, tenant, "a"}, selfCaller{s, tenant, "friend-1"}
	uid := s.get("/v1/tenants/" + tenant + "/actors/a").at("metadata.uid")
	equal(t, a.ok("GET", "/self/", "").pick("tenant", "name", "uid", "calls.0"), tenant+" a "+uid+" friend-*")

	checkRSAToken(t, a)
	token := a.ok("POST", "/self/token", `{"audience":"billing","ttl":"10m"}`).at("token")
	claims, err := s.verified(token, "billing")
	must(t, err)
	equal(t, fmt.Sprintln(claims["sub"], claims["tenant"], claims["actor"], claims["uid"]), fmt.Sprintln(tenant+"/a", tenant, "a", uid))
	equal(t, a.ok("GET", "/self/keys", ""), s.fetch("GET", s.HTTPURL+"/.well-known/jwks.json", "").body)
	equal(t, s.fetch("GET", s.HTTPURL+"/v1/tenants", "", "Authorization", "Bearer "+token).status, http.StatusUnauthorized)

	// The program adds a Roost-Caller and a Roost-Actor of its own to each request.
	equal(t, friend.status().at("state"), "SUSPENDED")
	equal(t, a.ok("POST", "/self/call/friend-1/x%2Fy/../z?q=a;b", "hello", "Authorization", "Bearer mine").pick("callers", "path", "body", "authorization"),
		tenant+"/a /x%2Fy/../z?q=a;b hello Bearer mine")
	equal(t, a.ok("GET", "/self/call/friend-1", "").pick("path", "authorization"), "/ ")
	large := strings.Repeat("x", 1<<20)
	equal(t, a.ok("POST", "/self/call/friend-1/", large).at("body") == large, true)
	equal(t, friend.ok("GET", "/", "", "Roost-Caller", "x/a", "roost_caller", "x/b", "Roost.Caller", "x/c").at("callers"), "")
	a.refused("/call/stranger/", "", http.StatusForbidden, `does not list "stranger"`)
	a.refused("/call/friend-2/", "", http.StatusNotFound, "friend-2")
	a.refused("/call/../stranger/", "", http.StatusNotFound, "not an actor's name")
	a.refused("/../../../../gone", "", http.StatusNotFound, "the self API has no")
	a.refused("/hold", `{"for":"2h"}`, http.StatusBadRequest, "1h0m0s")
	a.refused("/hold", `{"for":"1m","name":"stranger"}`, http.StatusBadRequest, "name")
	a.refused("/token", `{"ttl":"2h"}`, http.StatusBadRequest, "audience")
	a.refused("/wake", "", http.StatusBadRequest, "exactly one")
	equal(t, selfCaller{s, tenant, "stranger"}.status().at("state"), "SUSPENDED")

	// A program can end its own holds, and not an operator's.
	s.succeeds("-t " + tenant + " actor hold a --for 30m")
	equal(t, a.ok("POST", "/self/hold?for=30m&key=job", "").pick("holds.0.key", "holds.1.key"), "operator self.job")
	a.refused("/suspend", "", http.StatusBadRequest, "a caller holds it")
	equal(t, a.ok("POST", "/self/release", "").pick("holds.0.key", "holds.1.key"), "operator ")
	s.succeeds("-t " + tenant + " actor release a")

	a.ok("POST", "/self/wake", `{"at":"2001-01-01T00:00:00Z","hold":"1h"}`)
	a.await("holds.0.key", "self.wake")
	a.ok("POST", "/self/wake", `{"after":"1h"}`)
	a.ok("POST", "/self/suspend", "")
	a.await("state", "SUSPENDED")
	equal(t, a.status().pick("sleepCause", "holds"), "SELF ")
	contains(t, s.succeeds("-t "+tenant+" actor schedule a --wake-after 100ms --wake-hold 1h"), "wakes at")
	a.await("holds.0.key", "self.wake")
	equal(t, a.status().pick("state", "wakeTime"), "RUNNING ")
	contains(t, strings.Join(s.get("/v1/tenants/"+tenant+"/actors/a/history").each("principal"), " "), "actor:a")
}

func (s *server) selfActors(tenant, executable string) {
	s.t.Helper()
	s.do(tenant+".template.create", `{"metadata":{"name":"self"},"wait":"80s","spec":{"access":"PUBLIC","calls":["friend-*"],"executable":`+executable+`}}`)
	for _, name := range []string{"a", "friend-1", "stranger"} {
		s.do(tenant+".actor.create", createBody(name, "self"))
	}
}

func TestAProcessHasItsSelfAPI(t *testing.T) {
	s := serve(t, "--sweep-interval", "50ms")
	s.selfActors("default", selfProgram(t, ""))
	checkSelfAPI(t, s, "default")
	a := selfCaller{s, "default", "a"}
	seen := a.ok("GET", "/", "")
	equal(t, seen.at("atStart"), "200")
	url := seen.at("url")
	equal(t, s.fetch("GET", url, "").body.at("name"), "a")
	for _, guess := range []string{url[:strings.LastIndex(url, ".")], url[:len(url)-1], url[:strings.LastIndex(url, "/")]} {
		equal(t, s.fetch("GET", guess, "").status, http.StatusUnauthorized)
	}

	// The key, the hold and the time to live outlast a restart, and the hold wakes the actor again.
	token := a.ok("POST", "/self/token?audience=x", "").at("token")
	s.succeeds("actor create brief --template self --ttl 1s")
	s.stop()
	s.start()
	_, err := s.verified(token, "x")
	must(t, err)
	a.await("state", "RUNNING")
	await(t, "the end of its time", func() bool { return s.api("GET", "/v1/tenants/default/actors/brief", "").status == http.StatusNotFound })
	equal(t, s.reach("suspend", "a").at("holds"), "")
}

func TestAProcessHasItsSelfAPIOnAnotherWorker(t *testing.T) {
	s := serveWorkers(t, "--router-slot-wait", "2s")
	s.as(s.token("w1", `"scope":"WORKER","names":["w1"]`)).worker("w1", "--slots", "2")
	s.selfActors("default", selfProgram(t, ""))
	checkSelfAPI(t, s, "default")

	other, path := s.as(s.token("w2", `"scope":"WORKER","names":["w2"]`)), "/self/default/a/"+s.get("/v1/tenants/default/actors/a").at("metadata.uid")
	for _, worker := range []string{"w1", "w2"} {
		equal(t, other.api("POST", "/v1/link/"+worker+path, "", "Roost-Self-Uri", "/token?audience=x").status, http.StatusForbidden)
	}

	// Both slots are taken, one by the caller itself.
	s.succeeds("actor hold stranger")
	selfCaller{s, "default", "a"}.refused("/call/friend-1/", "", http.StatusServiceUnavailable, "cannot be woken now")
	s.succeeds("actor release stranger")
	await(t, "the call to get the slot", func() bool {
		return selfCaller{s, "default", "a"}.send("GET", "/self/call/friend-1/", "").status == http.StatusOK
	})
}

func TestAHeldActorFinishesItsBackgroundWork(t *testing.T) {
	s := serve(t, "--slots", "2")
	s.actorOf("job", `"idle":{"suspendAfter":"100ms"},`, pythonOf(t, "", "../../docs/examples/background.py"))
	s.counters("default", "c1", "c2", "c3")
	equal(t, s.route("job", "/report?seconds=3").status, http.StatusAccepted)

	// Each of these needs a slot, and the job's actor is always the one that has been idle for longest.
	served := 0
	for deadline := time.Now().Add(time.Minute); s.status("job").at("state") == "RUNNING" && time.Now().Before(deadline); served++ {
		equal(t, s.countIn("default", fmt.Sprint("c", served%3+1)).status, http.StatusOK)
	}
	if served < 3 {
		t.Fatalf("only %d requests fell in the time of the job", served)
	}
	s.awaitState("job", "SUSPENDED")
	contains(t, s.events("job"), "ActorStarted ActorHeld ActorHeld ActorReleased ActorSuspendRequested")
	equal(t, selfCaller{s, "default", "job"}.ok("GET", "/report", "").pick("done", "seconds"), "3 3")

	// A hold that runs out lets it sleep too.
	s.succeeds("actor hold job --for 1s --wait 0")
	await(t, "the hold to end", func() bool { return s.status("job").pick("state", "holds") == "SUSPENDED " })
}

func TestTheSelfAPIAndKeysAreTheSameOnEveryServerOfACluster(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 3, append([]string{"--slots", "0"}, calm...)...)
	c.start()
	writer, followers := c.roles()
	followers[0].worker("w1")
	writer.selfActors("default", selfProgram(t, ""))
	checkSelfAPI(t, followers[1], "default")

	// Also through the Go client.
	ctx, wait, operator := t.Context(), durationpb.New(time.Minute), followers[0].client("")
	_, err := operator.HoldActor(ctx, "default", &v1.HoldActorRequest{Name: "stranger", For: wait, Wait: wait})
	must(t, err)
	saved, err := operator.SnapshotActor(ctx, "default", &v1.SnapshotActorRequest{Name: "stranger", Wait: wait})
	must(t, err)
	equal(t, len(saved.GetActor().GetStatus().GetSnapshots()), 1)
	released, err := operator.ReleaseActor(ctx, "default", &v1.ReleaseActorRequest{Name: "stranger"})
	must(t, err)
	equal(t, len(released.GetActor().GetStatus().GetHolds()), 0)
	_, err = operator.ScheduleActor(ctx, "default", &v1.ScheduleActorRequest{Name: "stranger", Ttl: durationpb.New(time.Second)})
	must(t, err)
	await(t, "the end of its time", func() bool {
		return writer.api("GET", "/v1/tenants/default/actors/stranger", "").status == http.StatusNotFound
	})
}

package e2e_test

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/roost/roost/test/internal/harness"
)

// ranch is a server with a Boskos API.
type ranch struct {
	*server
	url, config string
}

// newRanch returns one that is not started.
func newRanch(t *testing.T, config string, flags ...string) *ranch {
	t.Helper()
	addr, err := harness.FreeAddr()
	must(t, err)
	r := &ranch{url: "http://" + addr, config: filepath.Join(t.TempDir(), "boskos.yaml")}
	r.server = newServer(t, append([]string{"--boskos-addr", addr, "--boskos-config", r.config, "--boskos-config-interval", "10ms"}, flags...)...)
	r.configure(config)
	return r
}

func serveRanch(t *testing.T, config string, flags ...string) *ranch {
	t.Helper()
	t.Parallel()
	r := newRanch(t, config, flags...)
	r.start()
	return r
}

func (r *ranch) configure(config string) {
	r.t.Helper()
	must(r.t, os.WriteFile(r.config+".new", []byte(config), 0o600))
	must(r.t, os.Rename(r.config+".new", r.config))
}

// reconfigure returns once the server has applied the config.
func (r *ranch) reconfigure(config string) {
	r.t.Helper()
	applied := func() int { return strings.Count(r.Log(), "applied the Boskos config") }
	before := applied()
	r.configure(config)
	await(r.t, "the config to be applied", func() bool { return applied() > before })
}

func (r *ranch) post(path string) response { return r.fetch(http.MethodPost, r.url+path, "") }

// take acquires a free item as busy for the owner me, and returns its name.
func (r *ranch) take(itemType string) string {
	r.t.Helper()
	reply := r.post("/acquire?state=free&dest=busy&type=" + itemType + "&owner=me")
	if reply.status != http.StatusOK {
		r.t.Fatalf("acquire a %s: %+v", itemType, reply)
	}
	return reply.body.at("name")
}

func (r *ranch) giveBack(name, owner, dest string) {
	r.t.Helper()
	equal(r.t, r.post("/release?name="+name+"&owner="+owner+"&dest="+dest), ok(""))
}

// phases is empty for a type without items.
func (r *ranch) phases(itemType string) string {
	return r.fetch(http.MethodGet, r.url+"/metric?type="+itemType, "").body.at("current")
}

func (r *ranch) awaitPhases(itemType, want string) {
	r.t.Helper()
	await(r.t, itemType+" to have "+want, func() bool { return r.phases(itemType) == want })
}

var anyTime = regexp.MustCompile(`\d{4}-\d\d-\d\dT[\d:.]+Z`)

func TestBoskosProtocol(t *testing.T) {
	r := serveRanch(t, `
resources:
- {type: p, names: [p1]}
- {type: p, state: dirty, names: [p2, p3]}
- {type: "Odd Type/é", names: [`+strings.Repeat("x", 100)+`]}
- {type: grown, max-count: 1, lifespan: 1h}
`, "--boskos-tenant", "ci", "--request-ttl", "1h")
	const missing = "all of them must be set in the request."
	for line := range strings.Lines(`
GET /nowhere => 200
GET /acquirebystate => 405 Method GET, /acquire only accepts POST.
POST /metric => 405 /metric only accepts GET
POST /acquire?type=p&dest=d => 400 Bad request: Type: p, state: , dest: d, owner: , ` + missing + `
POST /acquirebystate?owner=o => 400 state: , dest: , owner: o, names:  - ` + missing + `
POST /release?name=n => 400 Name: n, dest: , owner: , ` + missing + `
POST /update?name=n => 400 Name: n, owner: , state : , ` + missing + `
POST /reset?type=p => 400 Type: p, state: , expire: , dest: , ` + missing + `
GET /metric => 400 Type must be set in the request.
POST /acquire?type=P&state=free&dest=busy&owner=a => 404 Acquire failed: resource type "P" does not exist
POST /acquire?type=p&state=free&dest=busy&owner=a%00%ff%3C => 200 {"type":"p","name":"p1","state":"busy","owner":"a\u0000�\u003c","lastupdate":"T","userdata":{}}
POST /release?name=p1&dest=on%00hold&owner=a%00%ff%3C => 200
GET /metric?type=p => 200 {"type":"p","current":{"dirty":2,"on\u0000hold":1},"owner":{"":3}}
POST /acquire?type=p&state=on%00hold&dest=busy&owner=a => 200 {"type":"p","name":"p1","state":"busy","owner":"a","lastupdate":"T","userdata":{}}
POST /update?name=p1&state=odd&owner=b => 401 Update failed: p1 - odd (b): owner mismatch request by b, currently owned by a
POST /update?name=p1&state=odd&owner=a => 409 Update failed: p1 - odd (a): state mismatch - expected busy, current odd
POST /update?name=No%20Name&state=busy&owner=a => 404 Update failed: No Name - busy (a): no available resource No Name, try again later.
POST /update?name=p1&state=busy&owner=a { => 400 unexpected EOF
POST /update?name=p1&state=busy&owner=a [] => 400 json: cannot unmarshal array into Go value of type common.UserDataMap
POST /update?name=p1&state=busy&owner=a {"k":"1","gone":"2"} => 200
POST /update?name=p1&state=busy&owner=a {"gone":null}junk => 200
POST /update?name=p1&state=busy&owner=a {"big":"` + strings.Repeat("x", 256<<10) + `"} => 400 Update failed: p1 - busy (a): userData: comes to 262149 bytes; the limit is 262144
POST /acquire?type=p&state=free&dest=busy&owner=b&request_id=1 => 404 Acquire failed: no available resource p, try again later.
POST /release?name=p1&dest=free&owner=a => 200
POST /release?name=p1&dest=free&owner=a => 401 Done failed: p1 - free (from a): owner mismatch request by a, currently owned by
POST /release?name=p9&dest=free&owner=a => 404 Done failed: p9 - free (from a): no available resource p9, try again later.
POST /acquire?type=p&state=free&dest=busy&owner=c => 404 Acquire failed: no available resource p, try again later.
POST /acquire?type=p&state=free&dest=busy&owner=c&request_id=2 => 404 Acquire failed: no available resource p, try again later.
POST /acquire?type=p&state=free&dest=busy&owner=b&request_id=1 => 200 {"type":"p","name":"p1","state":"busy","owner":"b","lastupdate":"T","userdata":{"k":"1"}}
POST /acquirebystate?state=dirty&dest=busy&owner=c&names=p2,p1 => 404 AcquireByState: no available resource dirty, try again later.
GET /metric?type=p => 200 {"type":"p","current":{"busy":1,"dirty":2},"owner":{"":2,"b":1}}
POST /acquirebystate?state=dirty&dest=cleaning&owner=c&names=p3,p3 => 200 [{"type":"p","name":"p3","state":"cleaning","owner":"c","lastupdate":"T","userdata":{}}]
POST /reset?type=p&state=busy&dest=dirty&expire=10 => 400 time: missing unit in duration "10"
POST /reset?type=p&state=busy&dest=dirty&expire=1h => 200 {}
POST /reset?type=none&state=busy&dest=dirty&expire=0s => 200 {}
POST /reset?type=p&state=busy&dest=spare&expire=-1s => 200 {"p1":"b"}
GET /metric?type=Odd%20Type/%C3%A9 => 200 {"type":"Odd Type/é","current":{"free":1},"owner":{"":1}}
POST /acquire?type=grown&state=free&dest=busy&owner=a => 404 Acquire failed: resource type "grown" does not exist
GET /metric?type=grown => 404 no available resource grown, try again later.
POST /acquire?type=grown&state=free&dest=busy&owner=a&request_id=1 => 404 Acquire failed: resource type "grown" does not exist
POST /acquire?type=grown&state=free&dest=busy&owner=a&request_id=2 => 404 Acquire failed: no available resource grown, try again later.
GET /metric?type=grown => 200 {"type":"grown","current":{"free":1},"owner":{"":1}}
`) {
		if request, want, isCase := strings.Cut(strings.TrimSpace(line), " => "); isCase {
			words := append(strings.Fields(request), "")
			reply := r.fetch(words[0], r.url+words[1], words[2])
			if got := strings.TrimSpace(fmt.Sprint(reply.status, " ", anyTime.ReplaceAllString(string(reply.body), "T"))); got != want {
				t.Fatalf("%.200s\n got %s\nwant %s", request, got, want)
			}
		}
	}
	equal(t, r.get("/v1/tenants/ci/items/p3").pick("status.state", "status.type", "status.phase"), "LEASED p cleaning")
	equal(t, r.get("/v1/tenants/ci/items/"+strings.Repeat("x", 100)).at("status.type"), "Odd Type/é")
	equal(t, strings.Join(r.get("/v1/tenants/ci/items/p3/history").each("type"), " "), "ItemCreated ItemLeased")
	contains(t, string(r.get("/metrics")),
		`boskos_resources{state="cleaning",type="p"} 1`, `boskos_resources{state="other",type="p"} 1`, `boskos_resources{state="tombstone",type="p"} 0`,
		`boskos_acquire_duration_seconds_count{dest="busy",has_request_id="true",state="free",type="p"} 1`,
		`boskos_http_request_duration_seconds_count{method="GET",path="unmatched",status="200",user_agent="Go-http-client/1.1"} 1`,
		`boskos_http_response_size_bytes_count{method="POST",path="/update",status="409",user_agent="Go-http-client/1.1"} 1`)
}

func TestTheBoskosAPIRefusesPagesAndWrongPasswords(t *testing.T) {
	t.Parallel()
	password := filepath.Join(t.TempDir(), "password")
	must(t, os.WriteFile(password, []byte("\ufeffs3cret\r\n"), 0o600))
	r := newRanch(t, "resources: [{type: p, names: [p1]}]")
	r.start()
	status := func(headers ...string) int {
		return r.fetch(http.MethodGet, r.url+"/metric?type=p", "", headers...).status
	}
	equal(t, status(), http.StatusOK)
	equal(t, status("Host", "boskos", "Sec-Fetch-Mode", "cors"), http.StatusOK)
	equal(t, status("User-Agent", "Mozilla/5.0", "Sec-Fetch-Site", "none"), http.StatusOK)
	equal(t, status("Origin", "null"), http.StatusForbidden)
	equal(t, status("Sec-Fetch-Site", "cross-site"), http.StatusForbidden)
	equal(t, status("User-Agent", "Mozilla/5.0", "Host", "page.example"), http.StatusForbidden)

	r.stop()
	r.Flags = append(r.Flags, "--boskos-password-file", password)
	r.start()
	basic := func(password string) int {
		return status("Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte("anyone:"+password)))
	}
	equal(t, status(), http.StatusUnauthorized)
	equal(t, basic("wrong"), http.StatusUnauthorized)
	equal(t, basic("s3cret"), http.StatusOK)
	equal(t, basic(r.Token), http.StatusOK)
	equal(t, r.fetch(http.MethodGet, r.HTTPURL+"/v1/pools", "", "Authorization", "Bearer s3cret").status, http.StatusUnauthorized)
}

func TestATicketThatGoesQuietLosesItsItemToAWaiter(t *testing.T) {
	r := serveRanch(t, "resources: [{type: p, state: dirty, names: [p1]}]", "--request-ttl", "300ms")
	began := time.Now()
	equal(t, r.post("/acquire?type=p&state=free&dest=busy&owner=quiet&request_id=1").status, http.StatusNotFound)
	equal(t, r.post("/acquirebystate?names=p1&state=dirty&dest=cleaning&owner=j").status, http.StatusOK)
	r.giveBack("p1", "j", "free")
	equal(t, r.do("default.pool.acquire", `{"name":"p","owner":"patient","wait":"80s"}`).at("item.metadata.name"), "p1")
	equal(t, time.Since(began) >= 300*time.Millisecond, true)
}

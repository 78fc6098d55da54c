package e2e_test

import (
	"bufio"
	"crypto/rand"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/textproto"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/roost/roost/test/internal/harness"
)

// boundsDial sends text to one of the server's ports, and reads nothing.
func boundsDial(t *testing.T, url, text string) net.Conn {
	t.Helper()
	conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", harness.Addr(url))
	must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	must(t, conn.SetDeadline(time.Now().Add(harness.Timeout)))
	_, err = io.WriteString(conn, text)
	must(t, err)
	return conn
}

// boundsGuests has the admin make PUBLIC actors of the guest in a new tenant, and returns the server as that tenant's token sees it.
func (s *server) boundsGuests(tenant string, actors ...string) *server {
	s.t.Helper()
	s.tenant(tenant, "")
	s.do(tenant+".template.create", `{"metadata":{"name":"guest"},"spec":{"access":"PUBLIC","executable":`+spec("", program("guest"))+`}}`)
	for _, name := range actors {
		s.do(tenant+".actor.create", createBody(name, "guest"))
	}
	return s.as(s.token(tenant, `"scope":"WRITE","tenant":"`+tenant+`"`))
}

func (s *server) boundsStatus(tenant, actor string) doc {
	s.t.Helper()
	return doc(s.get("/v1/tenants/" + tenant + "/actors/" + actor).at("status"))
}

func (s *server) boundsCount(actor string) response {
	return s.fetch(http.MethodPost, s.RouterURL+"/count", "", "Roost-Actor", actor)
}

// boundsChurn makes an actor with an annotation of 200 kB, which the holder of a token changes by small commands. Each change has the whole actor.
func (s *server) boundsChurn(holder *server, tenant string, changes int) {
	s.t.Helper()
	var noise strings.Builder
	for noise.Len() < 200_000 {
		noise.WriteString(rand.Text())
	}
	s.do(tenant+".actor.create", `{"metadata":{"name":"big","annotations":{"a":"`+noise.String()+`"}},"spec":{"template":"guest"}}`)
	for i := range changes {
		holder.do(tenant+".actor.schedule", fmt.Sprintf(`{"name":"big","ttl":"%ds"}`, 9000+i))
	}
}

func TestChangesAreBoundedInBytes(t *testing.T) {
	s := serve(t, "--change-bytes", "16Mi")
	own := s.boundsGuests("acme")
	before := s.get("/v1/tenants").number("position")
	s.boundsChurn(own, "acme", 60)
	s.stop()
	s.start()
	head := s.get("/v1/tenants").number("position")
	equal(t, s.api(http.MethodGet, fmt.Sprint("/v1/changes?after=", before), "").body.at("error.code"), "OUT_OF_RANGE")
	equal(t, s.api(http.MethodGet, fmt.Sprint("/v1/changes?after=", head-35), "").status, http.StatusOK)
	var stream doc
	await(t, "the stream to catch up", func() bool {
		stream = s.request("$JS.API.STREAM.INFO.ROOST_CHANGES", "")
		return stream.number("state.last_seq") >= head
	})
	if size := stream.number("state.bytes"); size > 8<<20 || size < 7<<20 {
		t.Errorf("the stream has %d bytes", size)
	}
	s.succeeds("admin verify")
	contains(t, s.cli("serve", "--change-bytes", "1Mi").err, "--change-bytes: must be at least 16Mi")
}

func TestReadersThatStopCostBoundedMemoryAndHoldNobodyUp(t *testing.T) {
	s := serve(t)
	own, other := s.boundsGuests("acme"), s.boundsGuests("other", "a")
	reading, err := own.conn.SubscribeSync("roost.changes.acme.>")
	must(t, err)
	for range 20 {
		conn := boundsDial(t, s.NATSURL, `CONNECT {"verbose":false,"auth_token":"`+own.Token+`"}`+"\r\nSUB roost.changes.acme.> 1\r\nPING\r\n")
		for lines := bufio.NewScanner(conn); lines.Text() != "PONG"; {
			equal(t, lines.Scan(), true)
		}
	}
	before := s.get("/v1/tenants").at("position")
	const changes = 150
	s.boundsChurn(own, "acme", changes)
	for range changes {
		_, err := reading.NextMsg(harness.Timeout)
		must(t, err)
	}
	contains(t, s.Log(), "a client that does not keep up was disconnected")

	for range 300 {
		conn := boundsDial(t, s.HTTPURL, "GET /v1/watch?after="+before+" HTTP/1.1\r\nHost: roost\r\nAuthorization: Bearer "+own.Token+"\r\n\r\n")
		_, err := conn.Read(make([]byte, 1))
		must(t, err)
	}
	await(t, "the tenant's share to be used up", func() bool {
		return strings.Contains(own.api(http.MethodGet, "/v1/tenants/acme/actors/big", "").body.at("error.message"), "wait to be read, of at most 64 MiB")
	})
	watch, err := open(t.Context(), http.MethodGet, s.HTTPURL+"/v1/watch", nil, "Authorization", "Bearer "+other.Token)
	must(t, err)
	defer func() { _ = watch.Body.Close() }()
	other.do("other.actor.schedule", `{"name":"a","ttl":"9000s"}`)
	for lines := bufio.NewScanner(watch.Body); !strings.Contains(lines.Text(), "ActorExpiryScheduled"); {
		equal(t, lines.Scan(), true)
	}

	s.peaksBelow(500)
}

// peaksBelow checks the most memory that the server has had. The race detector multiplies that.
func (s *server) peaksBelow(mib int) {
	s.t.Helper()
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", s.Pid()))
	must(s.t, err)
	_, rest, _ := strings.Cut(string(status), "VmHWM:")
	peak, err := strconv.Atoi(strings.Fields(rest)[0])
	must(s.t, err)
	s.t.Logf("the server's peak is %d MiB", peak>>10)
	if peak>>10 > mib && !harness.UnderRace() {
		s.t.Errorf("that is over %d MiB", mib)
	}
}

func TestATokenHasOnlySoManyConnections(t *testing.T) {
	s := serve(t, "--max-token-connections", "2")
	own := s.boundsGuests("acme")
	second := own.connect()
	_, err := nats.Connect(s.NATSURL, nats.Token(own.Token))
	contains(t, fmt.Sprint(err), "token:acme has 2 connections, and its limit is 2", "--max-token-connections")
	s.boundsGuests("other").connect()
	s.connect()
	s.connect()
	second.Close()
	await(t, "a place to come free", func() bool {
		conn, err := nats.Connect(s.NATSURL, nats.Token(own.Token))
		conn.Close()
		return err == nil
	})
}

func TestAStalledBodyGivesUpItsSlot(t *testing.T) {
	for name, slots := range map[string]string{"own worker": "1", "another worker": "0"} {
		t.Run(name, func(t *testing.T) {
			s := serve(t, "--slots", slots, "--router-stall-timeout", "500ms", "--router-slot-wait", "60s")
			if slots == "0" {
				s.worker("w", "--slots", "1")
			}
			s.boundsGuests("acme", "a", "b")
			for _, framing := range []string{"Content-Length: 10\r\n\r\nhalf", "Transfer-Encoding: chunked\r\n\r\n"} {
				answer, err := io.ReadAll(boundsDial(t, s.RouterURL, "POST /hang HTTP/1.1\r\nHost: a.acme.localhost\r\n"+framing))
				must(t, err)
				contains(t, string(answer), "408 Request Timeout", "for 500ms", "--router-stall-timeout")
			}
			equal(t, s.boundsCount("acme/b"), ok("1"))
		})
	}
}

func TestOneTenantCannotKeepAllSlots(t *testing.T) {
	for name, slots := range map[string]string{"holds": "2", "open requests": "2", "open requests on another worker": "0"} {
		t.Run(name, func(t *testing.T) {
			s := serve(t, "--slots", slots, "--router-slot-wait", "60s", "--drain-timeout", "80s", "--router-stall-timeout", "80s")
			if slots == "0" {
				s.worker("w", "--slots", "2", "--drain-timeout", "80s")
			}
			greedy := s.boundsGuests("greedy", "a", "b", "c")
			s.boundsGuests("other", "a")
			var stalled []net.Conn
			for _, actor := range []string{"a", "b"} {
				if name == "holds" {
					greedy.do("greedy.actor.hold", `{"name":"`+actor+`","for":"600s","wait":"80s"}`)
					continue
				}
				// The router asks for the body once the program has the request. The body never comes.
				conn := boundsDial(t, s.RouterURL, "POST /hang HTTP/1.1\r\nHost: "+actor+".greedy.localhost\r\nExpect: 100-continue\r\nContent-Length: 10\r\n\r\n")
				_, err := conn.Read(make([]byte, 1))
				must(t, err)
				stalled = append(stalled, conn)
			}
			// It is ahead in the queue, and must not get the slot that comes free.
			greedy.do("greedy.actor.hold", `{"name":"c","for":"600s"}`)
			for count := range 3 {
				equal(t, s.boundsCount("other/a"), ok(fmt.Sprint(count+1)))
			}
			contains(t, string(s.get("/v1/tenants/greedy/actors/a/history")), "PREEMPTED")
			equal(t, s.boundsStatus("greedy", "b").at("state"), "RUNNING")
			if name != "holds" {
				must(t, stalled[0].SetDeadline(time.Now().Add(20*time.Second)))
				answer, err := io.ReadAll(stalled[0])
				must(t, err)
				contains(t, string(answer), "502 Bad Gateway")
			} else {
				s.do("greedy.actor.release", `{"name":"c"}`)
				s.do("greedy.actor.suspend", `{"name":"c","wait":"80s"}`)
				s.do("other.actor.suspend", `{"name":"a","wait":"80s"}`)
				await(t, "the held actor to go on", func() bool { return s.boundsStatus("greedy", "a").at("state") == "RUNNING" })
			}
		})
	}
}

func TestCookiesStayWithTheirActor(t *testing.T) {
	s := serve(t)
	s.actor("a", "", "python3", "-c", `
import os, socket
listener = socket.create_server(("127.0.0.1", int(os.environ["PORT"])))
while True:
    conn, _ = listener.accept()
    request = conn.recv(65536)
    cookie = b"set-COOKIE: id=1;dOmain = localhost; Path=/\r\n"
    if b"Upgrade" in request:
        conn.sendall(b"HTTP/1.1 101 OK\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n" + cookie + b"\r\n")
    elif request:
        conn.sendall(b"HTTP/1.1 103 Early\r\n" + cookie + b"\r\nHTTP/1.1 200 OK\r\nConnection: close\r\nTransfer-Encoding: chunked\r\n" + cookie + b"\r\n0\r\n" + cookie + b"\r\n")
    conn.close()
`)
	const want = "id=1; Path=/"
	var early string
	ctx := httptrace.WithClientTrace(t.Context(), &httptrace.ClientTrace{Got1xxResponse: func(_ int, header textproto.MIMEHeader) error {
		early = header.Get("Set-Cookie")
		return nil
	}})
	reply, err := open(ctx, http.MethodGet, s.RouterURL, nil, "Roost-Actor", "default/a")
	must(t, err)
	_, err = io.ReadAll(reply.Body)
	must(t, err)
	must(t, reply.Body.Close())
	equal(t, [3]string{early, reply.Header.Get("Set-Cookie"), reply.Trailer.Get("Set-Cookie")}, [3]string{want, want, want})

	upgraded, err := io.ReadAll(boundsDial(t, s.RouterURL, "GET / HTTP/1.1\r\nHost: a.default.localhost\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n"))
	must(t, err)
	contains(t, string(upgraded), "HTTP/1.1 101", "Set-Cookie: "+want+"\r\n")
}

func TestAWorkersTokenCanBeLimitedToTenants(t *testing.T) {
	s := serveWorkers(t)
	s.boundsGuests("acme", "a")
	s.boundsGuests("other", "a")
	contains(t, s.cli("token", "create", "x", "--worker", "w", "--tenants", "nobody").err, `"nobody"`)
	contains(t, s.cli("token", "create", "x", "--read", "--tenants", "acme").err, "only for WORKER")
	contains(t, s.cli("token", "create", "x", "--worker", "w", "--tenants", "").err, "names no tenant")
	limited := s.as(strings.TrimSpace(s.succeeds("token create w --worker w,wide --tenants acme")))
	limited.worker("w")
	equal(t, s.get("/v1/workers/w").at("spec.tenants"), `["acme"]`)

	equal(t, s.boundsCount("acme/a"), ok("1"))
	contains(t, s.request("roost.cmd.other.actor.resume", `{"name":"a"}`).at("error.message"), "limited to other tenants")
	job := `{"metadata":{"name":"job"},"spec":` + spec("", "sleep", "600") + `}`
	equal(t, s.do("acme.executable.create", job).at("executable.status.worker"), "w")
	contains(t, s.do("other.executable.create", job).at("executable.status.message"), "limited to other tenants")
	equal(t, limited.api(http.MethodGet, "/v1/link/w/executables/acme/job", "").status, http.StatusOK)
	for _, path := range []string{"executables/other/job", "executables/other/job/uid", "actors/other/a/uid", "snapshots/other/a"} {
		equal(t, limited.api(http.MethodGet, "/v1/link/w/"+path, "").status, http.StatusForbidden)
	}

	// The token names this worker too, but gets nothing of what that took under a wider one.
	wide := s.worker("wide")
	equal(t, s.boundsCount("other/a"), ok("1"))
	equal(t, s.boundsStatus("other", "a").at("worker"), "wide")
	contains(t, limited.api(http.MethodPost, "/v1/link/wide/gone", "").body.at("error.message"), "has not joined with that limit")
	await(t, "the job to be placed", func() bool { return s.get("/v1/tenants/other/executables/job").at("status.worker") == "wide" })
	must(t, wide.Stop())
	wide.Server = limited.Server
	contains(t, fmt.Sprint(wide.Start(t.Context())), "has work of tenants that this token does not cover")

	s.do("_.tenant.delete", `{"name":"acme","cascade":true,"wait":"80s"}`)
	s.tenant("acme", "")
	contains(t, s.do("acme.executable.create", job).at("executable.status.message"), "limited to other tenants")
	equal(t, limited.api(http.MethodGet, "/v1/link/w/executables/acme/job", "").status, http.StatusForbidden)
}

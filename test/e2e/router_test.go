package e2e_test

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/coder/websocket"

	"github.com/roost/roost/test/internal/harness"
)

func TestConcurrentRequestsShareOneWake(t *testing.T) {
	s := serve(t, "--router-max-parked", "44") // of which one tenant gets 40
	gate, openGate := flagFile(t)
	s.actor("a", "", program("guest"), "-listen-after", gate)
	s.actor("awake", "", program("guest"))
	equal(t, s.route("awake", "/count"), ok("1"))
	var replies []<-chan response
	for range 40 {
		replies = append(replies, s.routeLater("a", "/count"))
	}
	s.awaitMetric("roost_router_parked_requests 40")

	// A full lot refuses at once, and does not hold up a running actor.
	equal(t, s.route("a", "/count").status, http.StatusServiceUnavailable)
	equal(t, s.route("awake", "/count"), ok("2"))

	openGate()
	counts := map[response]bool{}
	for _, reply := range replies {
		counts[<-reply] = true
	}
	for i := range replies {
		equal(t, counts[ok(fmt.Sprint(i+1))], true)
	}
	equal(t, s.events("a"), "ActorCreated ActorResumeRequested ActorPlaced ActorStarted")
}

func TestAWakeDoesNotOverrunASmallBacklog(t *testing.T) {
	s := serve(t)
	gate, openGate := flagFile(t)
	s.actor("a", "", program("guest"), "-listen-after", gate, "-backlog", "2")
	replies := make(chan response)
	for range 100 {
		go func() {
			replies <- s.fetch(http.MethodPost, s.RouterURL+"/count", "a body", "Roost-Actor", "default/a")
		}()
	}
	s.awaitMetric("roost_router_parked_requests 100")
	openGate()
	statuses := map[int]int{}
	for range 100 {
		statuses[(<-replies).status]++
	}
	equal(t, fmt.Sprint(statuses), "map[200:100]")
	equal(t, s.route("a", "/drops"), ok("0 errno 0"))
}

func TestAReplyThatOvertakesItsUploadEndsTheConnection(t *testing.T) {
	s := serve(t)
	s.actor("a", "", program("guest"))
	conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", harness.Addr(s.RouterURL))
	must(t, err)
	defer func() { _ = conn.Close() }()
	must(t, conn.SetDeadline(time.Now().Add(harness.Timeout)))
	replies := bufio.NewReader(conn)
	post := func(path, body string) string {
		_, err := fmt.Fprintf(conn, "POST %s HTTP/1.1\r\nHost: a.default.localhost\r\nContent-Length: 4\r\n\r\n%s", path, body)
		must(t, err)
		reply, err := http.ReadResponse(replies, nil)
		must(t, err)
		must(t, reply.Body.Close())
		return fmt.Sprint(reply.StatusCode, " close=", reply.Close)
	}
	equal(t, post("/count", "body"), "200 close=false")
	equal(t, post("/refuse", "bo"), "413 close=true")
}

func TestARequestDuringASuspendIsAnswered(t *testing.T) {
	s := serve(t, "--stop-grace-period", "80s")
	gate, openGate := flagFile(t)
	s.actor("a", "", program("guest"), "-exit-after", gate)
	equal(t, s.route("a", "/count"), ok("1"))
	suspended := make(chan response)
	go func() {
		suspended <- s.api(http.MethodPost, "/v1/commands/default/actor/suspend", `{"name":"a","wait":"80s"}`)
	}()
	s.awaitState("a", "SUSPENDING")
	reply := s.routeLater("a", "/count")
	s.awaitMetric("roost_router_parked_requests 1")
	openGate()
	equal(t, (<-suspended).status, http.StatusOK)
	equal(t, <-reply, ok("2"))
}

func TestNoRequestIsLostOrDoubledAmidSuspends(t *testing.T) {
	s := serve(t)
	s.actor("a", "", program("guest"))
	const callers, each = 4, 100
	failures := make(chan string, callers)
	for range callers {
		go func() {
			failure := ""
			for range each {
				if reply := s.route("a", "/count"); reply.status != http.StatusOK {
					failure = fmt.Sprint(reply)
				}
			}
			failures <- failure
		}()
	}
	for suspends := 0; len(failures) < callers && suspends < 2000; suspends++ {
		s.actorVerb("suspend", "a")
		await(t, "traffic to wake it", func() bool { return len(failures) == callers || s.status("a").at("state") == "RUNNING" })
	}
	for range callers {
		equal(t, <-failures, "")
	}
	equal(t, s.route("a", "/count"), ok(fmt.Sprint(callers*each+1)))
	await(t, "old snapshots to go", func() bool { return len(s.files("snapshots/*/*")) <= 3 })
}

// openEcho returns a function that sends a line through an open request and reads it back.
func (s *server) openEcho(actor string) (echo func(line string) error, end func()) {
	s.t.Helper()
	body, feed := io.Pipe()
	reply, err := open(s.t.Context(), http.MethodPost, s.RouterURL+"/echo", body, "Roost-Actor", "default/"+actor)
	must(s.t, err)
	lines := bufio.NewReader(reply.Body)
	end = func() { _, _ = feed.Close(), reply.Body.Close() }
	s.t.Cleanup(end)
	return func(line string) error {
		if _, err := fmt.Fprintln(feed, line); err != nil {
			return err
		}
		got, err := lines.ReadString('\n')
		if err == nil {
			equal(s.t, got, line+"\n")
		}
		return err
	}, end
}

func TestAStreamPassesBothWaysAndDelaysASuspend(t *testing.T) {
	s := serve(t, "--drain-timeout", "80s")
	s.actor("a", "", program("guest"))
	echo, end := s.openEcho("a")
	must(t, echo("first"))
	equal(t, s.do("default.actor.suspend", `{"name":"a"}`).at("actor.status.state"), "SUSPENDING")
	for i := range 20 {
		must(t, echo(fmt.Sprint(i)))
		equal(t, s.status("a").at("state"), "SUSPENDING")
	}
	end()
	s.awaitState("a", "SUSPENDED")
}

func TestAWebSocketWakesAndCannotHoldASuspendForever(t *testing.T) {
	s := serve(t, "--drain-timeout", "100ms")
	s.actor("a", "", program("guest"))
	socket, _, err := websocket.Dial(t.Context(), s.RouterURL+"/socket", &websocket.DialOptions{Host: "a.default.localhost"}) //nolint:bodyclose // the socket owns it
	must(t, err)
	defer func() { _ = socket.CloseNow() }()
	must(t, socket.Write(t.Context(), websocket.MessageText, []byte("hello")))
	_, text, err := socket.Read(t.Context())
	must(t, err)
	equal(t, string(text), "hello")
	equal(t, s.actorVerb("suspend", "a").at("actor.status.state"), "SUSPENDED")
	if _, _, err := socket.Read(t.Context()); err == nil {
		t.Error("the socket is still open")
	}
}

func TestWhatAProgramIsGiven(t *testing.T) {
	t.Parallel()
	s := newServer(t, "--router-domain", "Apps.Example.")
	s.Token, s.Env = "a secret", []string{"ROOST_TOKEN=a secret", "INHERITED=yes", "CHOSEN=server"}
	s.start()
	s.do("default.template.create", fmt.Sprintf(`{"metadata":{"name":"t"},"spec":{"executable":{
		"executablePath":%q,"args":["$HOME; *"],"env":[{"name":"CHOSEN","value":"$PORT"}]}}}`, program("guest")))
	s.do("default.actor.create", createBody("a", "t"))

	const uri = "/a%2Fb/c?x=1;y=%zz"
	call := func(headers ...string) response { return s.fetch(http.MethodGet, s.RouterURL+uri, "", headers...) }
	equal(t, call("Roost-Actor", "default/a").status, http.StatusUnauthorized)
	equal(t, call("Roost-Actor", "default/a", "Roost-Token", "wrong").status, http.StatusUnauthorized)
	for _, host := range []string{"b.default.apps.example", "a.default.localhost", "a.b.default.apps.example", "default.apps.example"} {
		equal(t, call("Host", host, "Roost-Token", s.Token).status, http.StatusNotFound)
	}
	equal(t, s.events("a"), "ActorCreated")

	seen := call("Host", "A.default.apps.example", "Roost-Token", s.Token, "Authorization", "the program's", "X-Forwarded-For", "forged").body
	equal(t, seen.at("URI")+" "+seen.at("Host"), uri+" A.default.apps.example")
	equal(t, seen.at("Header.Authorization.0")+" "+seen.at("Header.X-Forwarded-For.0"), "the program's 127.0.0.1")
	equal(t, seen.at("Args.0"), "$HOME; *")
	contains(t, seen.at("Env"), `"INHERITED=yes"`, `"CHOSEN=$PORT"`, `"ROOST_ACTOR=a"`, `"ROOST_DATA_DIR=`+seen.at("Dir")+`"`)
	equal(t, strings.Contains(string(seen), s.Token), false)
	equal(t, len(s.files("admin.token")), 0)
}

func TestARequestWaitsForASlotWithinABound(t *testing.T) {
	s := serve(t, "--slots", "1", "--router-slot-wait", "100ms")
	s.actor("a", "", program("guest"))
	s.actor("b", "", program("guest"))
	_, end := s.openEcho("a")
	defer end()
	equal(t, s.route("b", "/count").status, http.StatusServiceUnavailable)
	await(t, "b to give up", func() bool { return s.status("b").at("failure") == "RESOURCE_EXHAUSTED" })
	equal(t, s.request("roost.cmd.default.actor.resume", `{"name":"b"}`).at("error.code"), "RESOURCE_EXHAUSTED")
}

func TestAWakeThatTakesTooLongIsA504(t *testing.T) {
	s := serve(t, "--router-wake-timeout", "100ms", "--router-slot-wait", "10ms")
	gate, openGate := flagFile(t)
	s.actor("a", "", program("guest"), "-listen-after", gate)
	equal(t, s.route("a", "/count").status, http.StatusGatewayTimeout)
	openGate()
	s.awaitState("a", "RUNNING")
}
